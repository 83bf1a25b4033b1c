#include "skysift/analysis/stacking.h"

#include "skysift/grid/binning.h"
#include "skysift/grid/frames.h"
#include "skysift/linear/plan.h"
#include "skysift/sky/inpaint.h"

namespace skysift {
namespace {

/// A map with NaN wherever it does not count.
Map counted(const Estimate& estimate) {
  if (estimate.maps.size() != 1) refuse("Q and U cannot be stacked as one map");
  Map map = estimate.maps[0];
  if (!estimate.mask.empty()) {
    const auto mask = array(estimate.mask);
    array(map) = (mask > mask.maxCoeff<Eigen::PropagateNumbers>() / 2).select(array(map), kNoData);
  }
  return map;
}

/// Places at small offsets from one place, along a plane's axes or to the north and west.
class Offsets {
 public:
  Offsets(Point centre, bool curved)
      : centre_(centre),
        curved_(curved),
        out_(unit_vector(centre)),
        north_(unit_vector({centre.y - kPi / 2, centre.x})),
        west_(unit_vector({kPi / 2, centre.x - kPi / 2})) {}

  Point operator()(double up, double right) const {
    if (!curved_) return {centre_.y + up, centre_.x + right};
    return direction((out_ + up * north_ + right * west_).normalized());
  }

 private:
  Point centre_;
  bool curved_;
  Eigen::Vector3d out_, north_, west_;
};

}  // namespace

Matrix ring_means(const Estimate& map, const std::vector<Point>& places, double step, int rings) {
  const Grid& grid = *map.grid;
  const Map values = counted(map);
  Matrix means = Matrix::Constant(rings, count(places), kNoData);
  parallel_for(count(places), [&](Index k) {
    if (std::isnan(places[k].y + places[k].x)) return;
    const Index own = grid.find(places[k]);
    if (own < 0 || std::isnan(values[own])) return;
    Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(rings);
    Eigen::ArrayXd pixels = sums;
    grid.visit_disc(places[k], rings * step, [&](Index pixel, double distance) {
      if (std::isnan(values[pixel])) return;
      const int ring = std::min(rings - 1, static_cast<int>(distance / step));
      sums[ring] += values[pixel];
      pixels[ring] += 1;
    });
    means.col(k) = sums / pixels;
  });
  return means;
}

Matrix mean_stamp(const Estimate& map, const std::vector<Point>& places, const Vector& levels,
                  double step, int reach) {
  const Grid& grid = *map.grid;
  const Map values = counted(map);
  const int side = 2 * reach + 1;
  Matrix sums = Matrix::Zero(side, side);
  Matrix samples = sums;
  parallel_for(side, [&](Index row) {
    for (int k = 0; k < count(places); ++k) {
      const Offsets around(places[k], grid.curved());
      for (int column = 0; column < side; ++column) {
        const Index pixel =
            grid.find(around(step * static_cast<double>(row - reach), step * (column - reach)));
        if (pixel < 0 || std::isnan(values[pixel])) continue;
        sums(column, row) += values[pixel] - levels[k];
        samples(column, row) += 1;
      }
    }
  });
  return sums.cwiseQuotient(samples);
}

Estimate filtered(const Estimate& map, const Vector& ell, const Vector& response) {
  Estimate result{map.grid, map.frame, map.field, map.unit, {}, map.beam, map.beam_arcmin, {}};
  result.mask = map.mask;
  const GridPtr grid = map.grid->padded(false);
  std::vector<Pixels> planes = {Pixels(regrid_nearest(*map.grid, map.maps[0], *grid, kNoData))};
  fill(*grid, planes);
  fade(planes, margin_taper(*grid, *map.grid));
  // What the response has at its last multipole needs no transform, and holds beyond any lmax.
  const double last = response[response.size() - 1];
  const int lmax = std::min(grid->accurate_lmax(), static_cast<int>(ell[ell.size() - 1]) + 1);
  const Vector change =
      interpolation(ell, Vector::LinSpaced(lmax + 1, 0, lmax)) * (response.array() - last).matrix();
  const BasisPtr basis = grid->basis(lmax);
  const Map rest = regrid_nearest(
      *grid, grid->to_map(grid->to_modes(planes[0].values, *basis), *basis, to_list(change)),
      *map.grid, 0);
  result.maps.push_back(weighted_sum({map.maps[0], rest}, Eigen::Vector2d(last, 1)));
  if (last == 0) array(result.maps[0]) += 0 * array(map.maps[0]);  // keeps its NaN
  return result;
}

}  // namespace skysift
