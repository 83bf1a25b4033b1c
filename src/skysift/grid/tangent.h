#pragma once

#include "skysift/grid/grid.h"

namespace skysift {

/// The same pixels with a plane's cosines for modes, if they are a small field on the sphere; null
/// otherwise. Modes and transforms then cost what the field's area does, where spherical harmonics
/// number as many as the whole sky's. Maps must fall to zero towards the edges.
GridPtr with_local_modes(const Grid& field);

}  // namespace skysift
