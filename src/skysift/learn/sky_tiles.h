#pragma once

#include "skysift/grid/tiles.h"
#include "skysift/ilc/ilc.h"
#include "skysift/learn/tile.h"

namespace skysift {

/// A sky's channels, at their common beam, cut into a model's tiles.
class SkyTiles {
 public:
  /// A patch's Q and U are in no stack, so they come from `patch`; for a sky that is not used.
  SkyTiles(const Model& model, const Separator& separator, const Sky& patch);

  const Tiling& tiling() const { return tiling_; }
  Tile tile(Index index) const;

 private:
  const Model& model_;
  const Stack& stack_;
  Tiling tiling_;
  Sky sky_;
};

}  // namespace skysift
