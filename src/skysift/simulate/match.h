#pragma once

#include "skysift/simulate/simulation.h"

namespace skysift {

/// Endless patches like a user's sky: its channels at their own beams, with the noise and the
/// foreground levels that its signal-free maps show inside the mask. `sky.beam` must be set.
Simulation matching_simulation(const Sky& sky, Field field, const Spectrum& target, int size,
                               double pixel_arcmin, uint64_t seed);

}  // namespace skysift
