#pragma once

#include "skysift/core/statistics.h"
#include "skysift/linear/plan.h"

namespace skysift {

/// The scale of a map, from a sample of the pixels that are fitted: those with a positive `weight`,
/// or all if that is empty. Its rms is 0 if there are none.
RobustScale scale_of(MapView map, MapView weight);

/// The pixels whose values exceed a level, in order.
std::vector<Index> pixels_above(MapView map, float level);

/// A stack to fit harmonic weights to: the same, less the signal's brightest peaks. None if the
/// signal has no peaks to speak of.
///
/// A few clusters hold most of the variance of y, and so make most of the chance correlation that
/// spoils a fit. Taking an estimate of them out of every channel leaves the signal-free maps as
/// they were. Where `sources` (a gate, or empty) is lit, a peak may be the very error that the fit
/// has to see, so it stays. Where weights follow cells, the cells with peaks count for less
/// instead.
std::optional<Stack> without_peaks(const Plan& plan, const Stack& stack, MapView sources);

}  // namespace skysift
