#pragma once

#include "skysift/linear/options.h"
#include "skysift/sky/stack.h"

namespace skysift {

/// The multipole to which each channel resolves the sky's output beam well enough for a network.
std::vector<double> reach_of(const Sky& sky);

/// A faded channel has another response to all but the signal, which would undo a deprojection.
inline bool may_fade(const IlcOptions& options) { return options.deproject.empty(); }

/// The modes of a stack whose channels fade, beyond their `reach`, into the signal as the sharpest
/// one sees it; nothing if none has to. Cutting a tile would otherwise spread their amplified noise
/// over all of its scales.
std::optional<Stack> within_reach(const Stack& stack, const std::vector<double>& reach);

}  // namespace skysift
