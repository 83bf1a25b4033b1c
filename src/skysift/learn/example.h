#pragma once

#include "skysift/learn/recipes/features.h"
#include "skysift/sky/patch_set.h"

namespace skysift {

/// A patch's stack, with and without its signal.
struct Known {
  Tile tile;
  Modes signal;
  Stack foregrounds;
};

/// Takes a patch apart. If the foregrounds trace the signal, as the CIB does y, a fit would learn
/// to remove it. Reflecting the signal through the patch's centre puts an end to that.
Known take_apart(const Model& model, const Patch& patch);

/// What a network is to learn from one patch.
struct Example {
  NetworkInput input;
  Map residual;  ///< of the linear estimate, in the calibration's unit
  Map hidden;    ///< as in Patch, with a mean of 0 and an rms of 1; or all zeros
};

Example make_example(const Model& model, const Patch& patch);

}  // namespace skysift
