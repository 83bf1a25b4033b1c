#pragma once

#include "skysift/grid/tiles.h"
#include "skysift/learn/tile.h"
#include "skysift/linear/prepared_sky.h"

namespace skysift {

/// A sky with only the maps that the model looks at and a PreparedSky will not keep: a patch's Q, U
/// and T, or a sky's T. It has no channels if there are none.
Sky maps_beside(Sky sky, const Model& model, bool patch);

/// A sky's channels, at their common beam, cut into a model's tiles.
class SkyTiles {
 public:
  /// `rest` is what maps_beside gave for the prepared sky.
  SkyTiles(const Model& model, const PreparedSky& prepared, const Sky& rest);

  const Tiling& tiling() const { return tiling_; }
  Tile tile(Index index) const;

  /// Whether the middle of a tile has data that the mask keeps.
  bool inside(Index index) const;

 private:
  const Model& model_;
  const Stack& stack_;
  Tiling tiling_;
  Sky sky_;
};

}  // namespace skysift
