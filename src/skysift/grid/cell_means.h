#pragma once

#include "skysift/grid/rings.h"

namespace skysift {

/// A smooth version of a map: its means over cells, which interpolate to any pixels. Unlike a
/// filter on the modes, this cannot ring.
struct CellMeans {
  /// The cells are about `side` radians across. Those that hold only NaN count as 0.
  CellMeans(const Rings& pixels, MapView map, double side);

  Map on(const Rings& pixels) const;

  Rings cells;
  Map means;
};

}  // namespace skysift
