#pragma once

#include "skysift/simulate/simulation.h"

namespace skysift {

/// Gives each channel of a simulated sphere its splits. Their noise is independent, and their mean
/// is the channel's map, which stays as it is.
void add_splits(const Simulation& simulation, Sky& sky);

}  // namespace skysift
