#pragma once

#include "skysift/linear/plan.h"

namespace skysift {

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
