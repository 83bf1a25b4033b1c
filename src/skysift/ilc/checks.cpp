#include "skysift/ilc/checks.h"

#include <cstring>

namespace skysift {

void check_fittable(const Sky& sky, Field field) {
  const auto same = [](MapView a, MapView b) {
    return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
  };
  const auto constant = [](MapView map) {
    const float first = *std::ranges::find_if(map, [](float value) { return !std::isnan(value); });
    return std::ranges::all_of(map,
                               [&](float value) { return value == first || std::isnan(value); });
  };
  for (int i = 0; i < count(sky.channels); ++i) {
    const Channel& channel = sky.channels[i];
    const std::vector<MapView> maps = planes(channel.maps, field);
    if (std::ranges::all_of(maps, constant)) {
      refuse("channel {} is constant, which makes the covariance singular", channel.name);
    }
    for (const Channel& other : std::span(sky.channels).first(i)) {
      if (std::ranges::equal(maps, planes(other.maps, field), same)) {
        refuse("channels {} and {} hold the same map, which makes the covariance singular",
               other.name, channel.name);
      }
    }
  }
}

}  // namespace skysift
