#include "skysift/sky/sky.h"

#include "skysift/core/parallel.h"
#include "skysift/grid/frames.h"
#include "skysift/grid/holes.h"

namespace skysift {
namespace {

void check_maps(const Channel& channel, const Stokes& maps, Field field) {
  for (const MapView plane : planes(maps, field)) {
    if (plane.empty()) {
      refuse("it has no {}, which field {} needs", field == Field::kT ? "T map" : "Q and U maps",
             name_of(field));
    }
    if (std::ssize(plane) != channel.grid->size()) {
      refuse("a map has {} pixels, but its grid ({}) has {}", plane.size(),
             channel.grid->describe(), channel.grid->size());
    }
    const Census census(plane);
    if (census.holes == std::ssize(plane)) refuse("every pixel is masked");
    if (census.infinite > 0) refuse("the map holds an infinite value; mark it with NaN");
  }
}

/// Whether two flat images have the same pixels, but for the rounding in their headers.
bool same_image(const Grid& a, const Grid& b) {
  const auto close = [](double x, double y) { return std::abs(x / y - 1) < 1e-4; };
  return a.size() == b.size() && a.rings().size() == b.rings().size() &&
         close(a.row_spacing(), b.row_spacing()) && close(a.rings()[0].dx, b.rings()[0].dx);
}

void check_geometry(const Channel& channel, const Channel& finest, Frame frame) {
  if (channel.grid->curved() != finest.grid->curved() ||
      (!finest.grid->curved() && !same_image(*channel.grid, *finest.grid))) {
    refuse("its grid ({}) cannot be combined with that of {} ({}); flat images must share pixels",
           channel.grid->describe(), finest.name, finest.grid->describe());
  }
  if (frames_differ(channel.frame, finest.frame) &&
      (frame == Frame::kUnknown || !finest.grid->curved())) {
    refuse(
        "it is in {} coordinates and {} in {}; on the sphere, write coordinates = \"{}\" at the "
        "top of the sky to rotate it",
        name_of(channel.frame), finest.name, name_of(finest.frame), name_of(finest.frame));
  }
}

}  // namespace

Pixels::Pixels(Map map) {
  const auto shared = std::make_shared<Map>(std::move(map));
  values = *shared;
  owner = shared;
  map_ = shared.get();
}

Map Pixels::take() {
  const bool alone = map_ != nullptr && owner.use_count() == 1;
  Map map = alone ? std::move(*map_) : Map(values.begin(), values.end());
  *this = {};
  return map;
}

Pixels::Pixels(MapView values, std::shared_ptr<const void> owner)
    : values(values), owner(std::move(owner)) {}

std::vector<MapView> views(const std::vector<Pixels>& maps) {
  std::vector<MapView> result;
  for (const Pixels& map : maps) result.push_back(map.values);
  return result;
}

std::vector<Pixels Stokes::*> members(Field field) {
  if (field == Field::kT) return {&Stokes::t};
  return {&Stokes::q, &Stokes::u};
}

std::vector<MapView> planes(const Stokes& maps, Field field) {
  std::vector<MapView> result;
  for (const auto plane : members(field)) result.push_back((maps.*plane).values);
  return result;
}

Vector Sky::response(const Spectrum& spectrum) const {
  std::vector<Bandpass> bandpasses;
  std::vector<int> observed;
  for (int i = 0; i < count(channels); ++i) {
    if (channels[i].is_template) continue;
    bandpasses.push_back(channels[i].bandpass);
    observed.push_back(i);
  }
  Vector result = Vector::Zero(count(channels));
  result(observed) = spectrum.response(bandpasses);
  return result;
}

const Channel& Sky::finest() const {
  return *std::ranges::min_element(channels, {}, [](const Channel& channel) {
    return std::tuple(channel.is_template, -channel.grid->lmax(), -channel.grid->size());
  });
}

void Sky::check(Field field) const {
  if (channels.size() < 2 || channels.size() > kMaxChannels) {
    refuse("a sky needs 2 to {} channels, not {}", kMaxChannels, channels.size());
  }
  parallel_for(count(channels), [&](Index i) {
    const Channel& channel = channels[i];
    within("channel " + channel.name, [&] {
      if (!channel.grid) refuse("it has no grid");
      if (!(channel.gain_error >= 0 && channel.gain_error < 0.5 && channel.beam_error >= 0 &&
            channel.beam_error < 0.5)) {
        refuse("gain_error and beam_error are fractions, from 0 to 0.5");
      }
      check_maps(channel, channel.maps, field);
      for (const Stokes& split : channel.splits) check_maps(channel, split, field);
    });
  });
  const auto has = [&](auto test) { return std::ranges::any_of(channels, test); };
  for (const Channel& channel : channels) {
    within("channel " + channel.name, [&] {
      check_geometry(channel, finest(), frame);
      // With two frames or two kinds of pixel in play, a missing frame cannot be guessed.
      if (channel.frame == Frame::kUnknown && has([&](const Channel& other) {
            return frames_differ(other.frame, frame) ||
                   frames_differ(other.frame, finest().frame) ||
                   other.grid->pixelisation() != channel.grid->pixelisation();
          })) {
        refuse(
            "its coordinate system is not stated; write coordinates = \"galactic\", "
            "\"equatorial\" or \"ecliptic\" for it");
      }
    });
  }
  if (frames_differ(frame, finest().frame) && !finest().grid->whole()) {
    refuse("the output takes the grid of {}, so coordinates must be \"{}\"", finest().name,
           name_of(finest().frame));
  }
  if (hits) {
    const auto values = array(hits->pixels.values);
    if ((values < 0 || values.isInf()).any() || !(values > 0).any())
      refuse("hits must be finite, nowhere negative, and somewhere positive");
  }
  if (lmax < 0 || lmax > finest().grid->lmax() || taper_width < 0) {
    refuse("lmax = {} is outside 0 to {}, which the grid ({}) holds", lmax, finest().grid->lmax(),
           finest().grid->describe());
  }
}

}  // namespace skysift
