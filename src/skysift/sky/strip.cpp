#include "skysift/sky/strip.h"

#include <ranges>

#include "skysift/grid/binning.h"
#include "skysift/grid/flat.h"
#include "skysift/grid/frames.h"
#include "skysift/sky/gather.h"

namespace skysift {
namespace {

/// Brings channels that share a grid and a frame to the pixels of a strip.
void interpolate_to(const Grid& strip, Frame frame, const std::vector<Channel*>& channels) {
  const GridPtr own = channels[0]->grid;
  const Frame own_frame = channels[0]->frame;
  std::vector<Pixels> whole;
  for (const Channel* channel : channels) {
    Map map(channel->maps.t.values.begin(), channel->maps.t.values.end());
    fill_holes(*own, map);
    whole.emplace_back(is_image(*own) && channel->has_pixel_window
                           ? apply_pixel_window(*own, map, -1)
                           : std::move(map));
  }
  const Eigen::Matrix3d back = rotation(frame, own_frame);
  std::vector<Map> maps = interpolate_maps(*own, views(whole), strip, [&](Point point) {
    return frames_differ(frame, own_frame) ? direction(back * unit_vector(point)) : point;
  });
  // Near the pixels' Nyquist frequency the interpolation fails, and the channel is not used.
  const int last = static_cast<int>(0.75 * own->accurate_lmax());
  const Window pixel = is_image(*own) ? all_pass(last) : own->pixel_window(last);
  for (size_t i = 0; i < channels.size(); ++i) {
    Channel& channel = *channels[i];
    const Map seen = place({own, own_frame, channel.maps.t}, strip, frame, kNoData, false);
    array(maps[i]) = array(seen).isNaN().select(kNoData, array(maps[i]));
    channel.maps.t = Pixels(std::move(maps[i]));
    Window transfer = channel.has_pixel_window ? pixel : all_pass(last);
    if (!channel.transfer.empty()) multiply(transfer, channel.transfer);
    transfer.push_back(0);
    channel.transfer = std::move(transfer);
    channel.has_pixel_window = false;
  }
}

/// Whether a grid is a CAR image whose pixels' widths are within this ratio of each other.
bool nearly_flat(const Grid& grid, double most_stretch) {
  const auto [narrow, wide] = std::ranges::minmax(
      grid.rings() | std::views::transform([](Ring ring) { return std::sin(ring.y); }));
  return grid.pixelisation() == Pixelisation::kCylindrical && wide <= most_stretch * narrow;
}

/// Takes the output's pixels, which every channel's maps must be on by now, for those of a plane.
void lay_flat(Sky& sky, const GridPtr& plane) {
  const GridPtr image = sky.finest().grid;
  const Frame frame = output_frame(sky);
  const auto lay = [&](std::optional<Layer>& layer, float outside) {
    if (layer)
      layer = Layer{plane, Frame::kUnknown, Pixels(place(*layer, *image, frame, outside, false))};
  };
  lay(sky.inpaint, 1);
  lay(sky.regions, -1);
  for (auto* layer : {&sky.mask, &sky.region_fits, &sky.hits}) lay(*layer, 0);
  for (Channel& channel : sky.channels) {
    for (auto* layer : {&channel.mask, &channel.hits}) lay(*layer, 0);
    channel.grid = plane;
    channel.frame = frame;
  }
}

}  // namespace

void flatten_small_car(Sky& sky) {
  const GridPtr car = sky.finest().grid;
  const auto& rings = car->rings();
  const Ring& middle = rings[rings.size() / 2];
  if (!nearly_flat(*car, 1.04) || middle.count * std::abs(middle.dx) > kPi / 6 ||
      std::ranges::any_of(sky.channels, [&](const Channel& channel) {
        return channel.grid->rings() != rings || channel.frame != output_frame(sky);
      })) {
    return;
  }
  const bool as_seen = middle.dx * (rings.back().y - rings.front().y) > 0;
  lay_flat(sky, std::make_shared<FlatGrid>(count(rings), middle.count, car->row_spacing(),
                                           std::abs(middle.dx) * std::sin(middle.y),
                                           as_seen ? StokesAxes::kSky : StokesAxes::kMirroredSky));
}

void unroll_strip(Sky& sky, int constraints) {
  const GridPtr strip = sky.finest().grid;
  const auto has_its_pixels = [&](const Channel& channel) { return native(channel, sky); };
  if (!nearly_flat(*strip, 1.02) ||
      std::ranges::count_if(sky.channels, has_its_pixels) < constraints) {
    return;
  }
  std::vector<std::vector<Channel*>> foreign;
  for (Channel& channel : sky.channels) {
    if (has_its_pixels(channel)) {
      channel.maps.t =
          Pixels(regrid_nearest(*channel.grid, channel.maps.t.values, *strip, kNoData));
      continue;
    }
    const auto alike = std::ranges::find_if(foreign, [&](const std::vector<Channel*>& group) {
      return group[0]->grid->rings() == channel.grid->rings() && group[0]->frame == channel.frame;
    });
    (alike == foreign.end() ? foreign.emplace_back() : *alike).push_back(&channel);
  }
  for (const std::vector<Channel*>& group : foreign)
    interpolate_to(*strip, output_frame(sky), group);
  lay_flat(sky, plane_of_strip(*strip));
}

GridPtr plane_of_strip(const Grid& strip) {
  const auto& rings = strip.rings();
  return std::make_shared<FlatGrid>(count(rings), rings[0].count, strip.row_spacing(),
                                    square(strip.pixel_size()) / strip.row_spacing());
}

}  // namespace skysift
