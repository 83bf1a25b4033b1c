#include "skysift/analysis/noise.h"

#include "skysift/sky/gather.h"

namespace skysift {
namespace {

/// The inverse variance of a channel's pixels over its mean, as far as hits tell it.
Map relative_depth(const Channel& channel, const Sky& sky) {
  const std::optional<Layer>& layer = channel.hits ? channel.hits : sky.hits;
  if (!layer) return Map(channel.grid->size(), 1);
  Map hits = place(*layer, *channel.grid, channel.frame, 0, true);
  const auto seen = array(hits) > 0;
  const double mean = seen.select(array(hits), 0).cast<double>().sum() / seen.count();
  array(hits) = seen.select(array(hits) / static_cast<float>(mean), 1);
  return hits;
}

}  // namespace

Map white_noise(const Channel& channel, const Sky& sky, double uk_arcmin, Random& random) {
  const Grid& grid = *channel.grid;
  Map noise = random.normals(grid.size());
  array(noise) *= array(MapView(relative_depth(channel, sky))).rsqrt();
  for (const Ring& ring : grid.rings()) {
    array(noise).segment(ring.first, ring.count) *=
        static_cast<float>(uk_arcmin * kArcmin / std::sqrt(ring.area) / channel.to_uk);
  }
  return noise;
}

}  // namespace skysift
