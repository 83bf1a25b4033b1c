#pragma once

#include "skysift/simulate/haloes.h"

namespace skysift {

/// Where the power of extragalactic components is quoted.
inline constexpr double kSourceGhz = 150;
inline constexpr double kSourceEll = 3000;

/// Adds the cosmic infrared background, which is unpolarized. It traces `clusters`, if given.
void add_cib(Scene& scene, const Clusters* clusters);

/// Adds radio sources. Some sit in `clusters`, if given.
void add_radio(Scene& scene, const Clusters* clusters);

}  // namespace skysift
