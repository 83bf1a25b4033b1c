#pragma once

#include "skysift/core/statistics.h"
#include "skysift/core/types.h"

namespace skysift {

/// The scale of a map, from a sample of the pixels that are fitted: those with a positive `weight`,
/// or all if that is empty. Its rms is 0 if there are none.
RobustScale scale_of(MapView map, MapView weight);

/// The pixels whose values exceed a level, in order.
std::vector<Index> pixels_above(MapView map, float level);

/// The chi-square of each pixel of some maps, in the covariance of the pixels where
/// it is below `threshold`, which hold no source. It is 0 where `weight` is, unless that is empty.
Map chi_square(const std::vector<Map>& maps, float threshold, MapView weight);

}  // namespace skysift
