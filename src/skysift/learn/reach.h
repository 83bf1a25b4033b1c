#pragma once

#include "skysift/sky/stack.h"

namespace skysift {

/// The multipole to which each channel resolves the sky's output beam well enough for a network.
std::vector<double> reach_of(const Sky& sky);

/// A stack whose channels fade, beyond their `reach`, into the signal as the sharpest one sees it.
/// Cutting a tile would otherwise spread their amplified noise over all of its scales.
Stack within_reach(Stack stack, const std::vector<double>& reach);

}  // namespace skysift
