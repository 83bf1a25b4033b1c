#pragma once

#include "skysift/io/text_file.h"
#include "skysift/simulate/simulation.h"

namespace skysift {

/// Reads SIM.toml and the maps that it names. docs/simulate.md lists the keys.
Simulation read_simulation(const Path& toml);

}  // namespace skysift
