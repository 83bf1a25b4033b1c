#include "skysift/ilc/variance.h"

#include <random>

#include "skysift/grid/binning.h"
#include "skysift/grid/cell_means.h"

namespace skysift {
namespace {

/// The mean of a map around each pixel, over the pixels that have a value.
Map local_mean(const Rings& grid, Map map, double side) {
  Map seen(map.size());
  array(seen) = (!array(map).isNaN()).cast<float>();
  array(map) = array(map).isNaN().select(0, array(map));
  const CellMeans sums(grid, std::exchange(map, {}), side);
  const CellMeans shares(grid, std::exchange(seen, {}), side);
  const float overall = array(sums.means).sum() / array(shares.means).sum();
  map = sums.on(grid);
  seen = shares.on(grid);
  array(map) = (array(seen) > 1e-4F).select(array(map) / array(seen), overall);
  return map;
}

/// The side, from `least` upwards, over which the mean of a map of squared noise best gives its
/// variance inside the mask. Half of some small cells, taken at random, are to predict the others.
double best_side(const Rings& grid, MapView squares, MapView mask, double least) {
  const Rings cells = grid.cells(least / 2);
  const Map means = bin(grid, squares, cells);
  const Map weights = mask.empty() ? Map(means.size(), 1) : bin(grid, mask, cells);
  std::mt19937 random(static_cast<unsigned>(means.size()));
  Map known = means;
  for (float& value : known) value = random() % 2 == 0 ? value : kNoData;
  std::pair best(std::numeric_limits<double>::infinity(), least);
  for (double side = least; square(side) < 4 * grid.area(); side *= std::numbers::sqrt2) {
    const Map predicted = local_mean(cells, known, side);
    double misfit = 0;  // -2 ln L of Gaussian noise
    for (size_t i = 0; i < means.size(); ++i) {
      if (std::isnan(known[i]) && means[i] > 0 && weights[i] > 0)
        misfit += weights[i] * (means[i] / predicted[i] + std::log(1.0 * predicted[i]));
    }
    if (misfit < best.first) best = {misfit, side};
  }
  return best.second;
}

}  // namespace

Map variance_of(const std::vector<MapView>& splits, const Applied& whole) {
  const Estimate& like = whole.estimate;
  const MapView painted = whole.unpainted;
  constexpr double kLeastCell = 10;  // in pixels or half beams, whichever are larger
  const int n = count(splits);
  const Map mean = weighted_sum(splits, Vector::Constant(n, 1.0 / n));
  Map scatter(mean.size());
  for (const MapView split : splits)
    array(scatter) += (array(split) - array(mean)).square() / static_cast<float>(n * (n - 1));
  if (!painted.empty()) array(scatter) = (array(painted) < 0.5F).select(kNoData, array(scatter));
  const double grain = std::max(like.grid->pixel_size(), like.beam_arcmin * kArcmin / 2);
  Map depth = whole.hits;
  depth.resize(mean.size(), 1);
  array(depth) = (array(depth) / array(depth).maxCoeff()).max(1e-3F);
  array(scatter) *= array(depth);
  const double side = best_side(*like.grid, scatter, like.mask, kLeastCell * grain);
  Map variance = local_mean(*like.grid, std::move(scatter), side);
  array(variance) = array(mean).isNaN().select(kNoData, array(variance) / array(depth));
  return variance;
}

}  // namespace skysift
