#pragma once

#include "skysift/ilc/moments.h"

namespace skysift {

/// A Gaussian around a cell, out to `reach` sigmas, less the cells within `hole`. The sums are
/// direct, not by transforms, so covariances stay positive however bright the sky nearby.
struct Neighbourhood {
  double sigma;
  double reach;
  double hole = 0;

  /// The mean of `values` (a column of sums for each cell) around a cell, and the weight there.
  std::pair<Vector, double> mean(const Moments& moments, const Matrix& values, Index cell) const {
    Vector sum = Vector::Zero(values.rows());
    double weight = 0;
    moments.cells->visit_disc(moments.cells->point(cell), reach * sigma,
                              [&](Index other, double distance) {
                                if (distance < hole) return;
                                const double share = std::exp(-square(distance / sigma) / 2);
                                sum += share * values.col(other);
                                weight += share * moments.weight[other];
                              });
    return {sum / std::max(weight, 1e-300), weight};
  }

  Sample sample(const Moments& moments, Index cell) const {
    const auto [products, weight] = mean(moments, moments.products, cell);
    return {products.reshaped(moments.channels(), moments.channels()),
            weight * moments.modes_per_weight};
  }
};

}  // namespace skysift
