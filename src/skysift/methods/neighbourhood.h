#pragma once

#include "skysift/linear/moments.h"

namespace skysift {

/// A Gaussian around a cell, out to `reach` sigmas, less the cells within `hole`. The sums are
/// direct, not by transforms, so covariances stay positive however bright the sky nearby.
struct Neighbourhood {
  double sigma;
  double reach;
  double hole = 0;
  bool harmonic =
      false;  ///< Gaussian in ell, as a beam is, which matters where it spans the sphere

  /// The means of `values` (a column of sums for each cell) around the pixels of a ring, and the
  /// weights there. Neighbours share most of the work, so this is much faster than one at a time.
  std::pair<Matrix, Vector> means(const Moments& moments, const Matrix& values,
                                  const Ring& ring) const;

  /// The same around one point.
  std::pair<Vector, double> mean(const Moments& moments, const Matrix& values, Point point) const;

  /// The channels' covariances around the pixels of a ring, or around one point.
  std::vector<Sample> samples(const Moments& moments, const Ring& ring) const;
  Sample sample(const Moments& moments, Point point) const;
};

}  // namespace skysift
