#pragma once

#include "skysift/grid/rings.h"

namespace skysift {

/// How many of a map's values are of each kind that may not be data.
struct Census {
  explicit Census(MapView map);

  Index holes = 0;  ///< NaN
  Index infinite = 0;
  Index zeros = 0;
};

bool has_holes(MapView map);

/// Replaces NaN by a smooth continuation of the values around: a multigrid solution of Laplace's
/// equation. It is linear in the map, so channels with the same holes keep their spectra.
void fill_holes(const Rings& pixels, Map& map);

}  // namespace skysift
