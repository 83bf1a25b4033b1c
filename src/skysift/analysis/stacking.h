#pragma once

#include "skysift/sky/estimate.h"

namespace skysift {

/// Rings x places: a map's mean in rings of width `step` around each place. Pixels count where
/// they have a value and the mask is above half of its peak. A ring without any is NaN, and so are
/// all those of a place whose own pixel does not count.
Matrix ring_means(const Estimate& map, const std::vector<Point>& places, double step, int rings);

/// The mean over the places of a square of 2 `reach` + 1 samples a side, `step` apart, each less
/// its place's `level`. On the sphere north is up and east is left, with the first row lowest.
Matrix mean_stamp(const Estimate& map, const std::vector<Point>& places, const Vector& levels,
                  double step, int reach);

/// A map times a response that is given at some multipoles, and interpolated between them.
Estimate filtered(const Estimate& map, const Vector& ell, const Vector& response);

}  // namespace skysift
