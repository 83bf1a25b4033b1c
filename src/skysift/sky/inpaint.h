#pragma once

#include "skysift/sky/gather.h"

namespace skysift {

/// Fills each plane's holes with a smooth continuation of itself.
void fill(const Grid& grid, std::vector<Pixels>& planes);

/// What brings maps on `padded` smoothly to zero outside `inner`, so that transforms do not ring;
/// empty if there is no margin.
Map margin_taper(const Grid& padded, const Grid& inner);
void fade(std::vector<Pixels>& planes, MapView taper);

/// Replaces all that the channels lack: holes, bright sources and untrusted Fourier modes. What
/// one channel lacks and another has is taken from the other, scaled by the signal's response.
/// Sets `all.observed`.
void inpaint(Gathering& all, const Sky& sky, const StackOptions& options);

}  // namespace skysift
