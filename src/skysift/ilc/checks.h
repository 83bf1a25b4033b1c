#pragma once

#include "skysift/sky/sky.h"

namespace skysift {

/// Refuses channels that no weights could be fitted to: constant maps, and copies of each other.
void check_fittable(const Sky& sky, Field field);

}  // namespace skysift
