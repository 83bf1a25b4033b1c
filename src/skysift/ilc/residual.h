#pragma once

#include "skysift/sky/estimate.h"
#include "skysift/sky/stack.h"

namespace skysift {

/// Gives an E or B estimate with splits a template of the foregrounds left in each split, and says
/// in its findings what that covers; or gives it none, if the channels are too few.
///
/// A noisier estimate of the CMB nulls dust, synchrotron and changes of their spectra. The channels
/// less that estimate are signal-free, and hold all the foregrounds. The frozen weights keep the
/// CMB, so what they make of those channels is simply the split less the noisier estimate.
///
/// `differences` are those of the splits from `whole`. If one is missing, they sum to zero.
/// With the channels' `e_modes`, an estimate of B also gets its map of `brightness`.
void add_residuals(Estimate& estimate, const Stack& whole, const std::vector<Stack>& differences,
                   const std::vector<std::optional<Bandpass>>& bandpasses,
                   const std::vector<Modes>& e_modes);

}  // namespace skysift
