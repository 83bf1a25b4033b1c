#pragma once

#include "skysift/sky/gather.h"

namespace skysift {

/// Fills each plane's holes with a smooth continuation of itself.
void fill(const Grid& grid, std::vector<Pixels>& planes);

/// Brings planes on `padded` smoothly to zero outside `inner`, so that transforms do not ring.
void fade_margin(const Grid& padded, const Grid& inner, std::vector<Pixels>& planes);

/// Replaces all that the channels lack: holes, bright sources and untrusted Fourier modes. What
/// one channel lacks and another has is taken from the other, scaled by the signal's response.
/// Sets `all.observed`.
void inpaint(Gathering& all, const Sky& sky, const StackOptions& options);

}  // namespace skysift
