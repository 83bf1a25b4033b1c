#include "skysift/sky/gather.h"

#include "skysift/core/memory.h"
#include "skysift/core/parallel.h"
#include "skysift/grid/binning.h"
#include "skysift/grid/frames.h"
#include "skysift/grid/tangent.h"
#include "skysift/sky/inpaint.h"

namespace skysift {
namespace {

/// How each channel's pixel window is exchanged for the output's. HEALPix's is part of the beam. An
/// image's differs along its two axes and with latitude, so it is changed in the pixels.
class PixelWindows {
 public:
  PixelWindows(const Sky& sky, bool exact)
      : output_(sky.finest()),
        exact_(exact),
        differ_(!exact ? !std::ranges::all_of(sky.channels,
                                              [&](const Channel& channel) {
                                                return channel.grid->aligned(*output_.grid);
                                              })
                       : !shares_pixels(sky)) {}

  void add_to_beam(Window& beam, const Channel& channel) const {
    if (differ_ && channel.has_pixel_window && !in_pixels(channel))
      multiply(beam, channel.grid->pixel_window(count(beam) - 1));
  }

  /// Whether the channel's window is one to change in the pixels.
  bool in_pixels(const Channel& channel) const {
    return differ_ && exact_ && channel.has_pixel_window && is_image(*channel.grid);
  }
  bool output_in_pixels() const { return in_pixels(output_); }

 private:
  const Channel& output_;
  bool exact_;
  bool differ_;
};

/// Gives planes an image's pixel window (`sense` 1), takes it away (-1) or does neither (0).
void change_window(const Grid& image, std::vector<Pixels>& planes, int sense) {
  if (sense == 0) return;
  for (Pixels& plane : planes) {
    Map map(plane.values.begin(), plane.values.end());
    fill_holes(image, map);
    map = apply_pixel_window(image, map, sense);
    array(map) = array(plane.values).isNaN().select(kNoData, array(map));
    plane = Pixels(std::move(map));
  }
}

Window beam_of(const Channel& channel, const PixelWindows& windows, int lmax) {
  Window beam = channel.beam.window(lmax);
  if (!channel.transfer.empty()) multiply(beam, channel.transfer);
  windows.add_to_beam(beam, channel);
  for (int ell = channel.grid->lmax() + 1; ell <= lmax; ++ell) beam[ell] = 0;
  return beam;
}

std::vector<Pixels> own_planes(const Channel& channel, Field field) {
  std::vector<Pixels> result;
  for (const auto plane : members(field)) result.push_back(channel.maps.*plane);
  return result;
}

/// The planes on an aligned grid, after a change of `window`. They are shared if nothing changes.
std::vector<Pixels> copy_to(const Grid& grid, const Channel& channel, Field field, int window) {
  std::vector<Pixels> planes = own_planes(channel, field);
  change_window(*channel.grid, planes, window);
  if (channel.grid->rings() == grid.rings()) return planes;
  for (Pixels& plane : planes)
    plane = Pixels(regrid_nearest(*channel.grid, plane.values, grid, kNoData));
  return planes;
}

/// The modes of a channel that has other pixels or another frame than the output.
std::vector<Modes> foreign_modes(const Channel& channel, Field field, Frame frame,
                                 const Basis& basis, int window) {
  const GridPtr grid = channel.grid->padded(field != Field::kT);
  std::vector<Pixels> planes = copy_to(*grid, channel, field, window);
  fill(*grid, planes);
  fade(planes, margin_taper(*grid, *channel.grid));
  std::vector<Modes> modes = analyse_well(*grid, spin_of(planes.size()), views(planes), basis);
  if (frames_differ(channel.frame, frame)) {
    for (Modes& field_modes : modes) rotate_modes(field_modes, basis, channel.frame, frame);
  }
  return modes;
}

/// Turns a foreign channel's modes into pixels, with holes where it had them.
void resample(Gathered& gathered, const Channel& channel, const Gathering& all, Field field,
              Frame frame, int window) {
  const Layer original{channel.grid, channel.frame, own_planes(channel, field)[0]};
  const Map seen = place(original, *all.grid, frame, kNoData, false);
  for (Map& map : all.grid->synthesise(spin_of(gathered.modes.size()), views(gathered.modes),
                                       *all.basis, all_pass(all.basis->lmax))) {
    if (window != 0) map = apply_pixel_window(*all.grid, map, window);
    array(map) = array(seen).isNaN().select(kNoData, array(map));
    gathered.planes.emplace_back(std::move(map));
  }
  gathered.modes.clear();
}

}  // namespace

Frame output_frame(const Sky& sky) {
  if (sky.frame != Frame::kUnknown) return sky.frame;
  return std::ranges::max(sky.channels, {}, &Channel::frame).frame;
}

bool native(const Channel& channel, const Sky& sky) {
  return channel.grid->aligned(*sky.finest().grid) &&
         !frames_differ(channel.frame, output_frame(sky));
}

bool shares_pixels(const Sky& sky) {
  return std::ranges::all_of(sky.channels, [&](const Channel& channel) {
    return channel.grid->aligned(*sky.finest().grid) &&
           channel.has_pixel_window == sky.finest().has_pixel_window;
  });
}

Layer layer_of(const Flags& flags, GridPtr grid, Frame frame) {
  Map map(flags.size());
  array(map) = flags.cast<float>();
  return {std::move(grid), frame, Pixels(std::move(map))};
}

Map place(const Layer& layer, const Grid& grid, Frame frame, float outside, bool average) {
  const Grid& from = *layer.grid;
  if (from.curved() != grid.curved() || (!grid.curved() && !from.aligned(grid))) {
    refuse("a mask on one grid ({}) cannot be laid on another ({})", from.describe(),
           grid.describe());
  }
  if (frames_differ(layer.frame, frame)) {
    return rotate_nearest(from, layer.pixels.values, layer.frame, grid, frame, outside);
  }
  return (average ? regrid_mask : regrid_nearest)(from, layer.pixels.values, grid, outside);
}

bool one_pass_will_do(const Grid& grid, const Basis& basis) {
  // One pass leaves errors at HEALPix's poles, which matter only where pixels are few.
  constexpr int kSmall = 384;
  const bool small = grid.curved() && grid.lmax() < kSmall;
  return std::min(basis.lmax, grid.lmax()) <= (small ? grid.lmax() / 2 : grid.accurate_lmax());
}

std::vector<Modes> analyse_well(const Grid& grid, Spin spin, const std::vector<MapView>& maps,
                                const Basis& basis) {
  const Window all = all_pass(std::min(basis.lmax, grid.lmax()));
  std::vector<Modes> modes = grid.analyse(spin, maps, basis, all);
  if (one_pass_will_do(grid, basis)) return modes;
  std::vector<Map> missed = grid.synthesise(spin, views(modes), basis, all);
  parallel_for(count(maps), [&](Index i) { array(missed[i]) = array(maps[i]) - array(missed[i]); });
  const std::vector<Modes> more = grid.analyse(spin, views(missed), basis, all);
  parallel_for(count(maps), [&](Index i) { array(modes[i]) += array(more[i]); });
  return modes;
}

Gathering gather(Sky& sky, const StackOptions& options, int lmax) {
  const Channel& finest = sky.finest();
  const Frame frame = output_frame(sky);
  Gathering all;
  all.grid = finest.grid->padded(options.field != Field::kT);
  const bool alike = std::ranges::all_of(
      sky.channels, [&](const Channel& channel) { return native(channel, sky); });
  const GridPtr local =
      alike && options.steps().local_modes ? with_local_modes(*all.grid) : nullptr;
  if (local) all.grid = local;
  // The modes of every channel, and one band's maps, which hold twice as many values.
  const double modes =
      all.grid->curved() && !local ? square(lmax + 1.0) : static_cast<double>(all.grid->size());
  const double per_channel =
      modes * (options.field == Field::kT ? 1 : 2) + 2 * std::min<double>(modes, all.grid->size());
  require_memory(sizeof(float) * per_channel * (count(sky.channels) + 3),
                 std::format("{} channels up to lmax = {}", sky.channels.size(), lmax));
  all.basis = all.grid->basis(lmax);
  all.beam = sky.beam->window(lmax);
  const PixelWindows windows(sky, options.steps().image_windows);
  windows.add_to_beam(all.beam, finest);
  const int wanted = windows.output_in_pixels() ? 1 : 0;

  bool complete = all.grid->size() == finest.grid->size() && !sky.inpaint;
  for (const Channel& channel : sky.channels) {
    Gathered& gathered = all.channels.emplace_back();
    gathered.beam = beam_of(channel, windows, lmax);
    const int own = windows.in_pixels(channel) ? 1 : 0;
    if (native(channel, sky)) {
      gathered.planes = copy_to(*all.grid, channel, options.field, wanted - own);
    } else {
      gathered.modes = foreign_modes(channel, options.field, frame, *all.basis, -own);
      if (wanted != 0) resample(gathered, channel, all, options.field, frame, wanted);
    }
    complete = complete && (!all.grid->curved() || channel.grid->whole()) && !channel.has_cut() &&
               std::ranges::none_of(planes(channel.maps, options.field), has_holes);
  }
  for (int i = 0; i < count(sky.channels); ++i) {
    if (!complete && all.channels[i].planes.empty())
      resample(all.channels[i], sky.channels[i], all, options.field, frame, 0);
    sky.channels[i].maps = {};
  }
  if (complete) return all;
  inpaint(all, sky, options);
  const Map taper = margin_taper(*all.grid, *finest.grid);
  for (Gathered& gathered : all.channels) fade(gathered.planes, taper);
  return all;
}

}  // namespace skysift
