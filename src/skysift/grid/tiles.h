#pragma once

#include <functional>

#include "skysift/grid/flat.h"

namespace skysift {

/// Overlapping flat tiles that cover a grid, for work that needs small images.
///
/// Tiles of a flat grid with the same pixels are exact cut-outs. Others are stereographic, with x
/// towards the south and y towards the east, and are interpolated.
class Tiling {
 public:
  /// Tiles of up to `side` pixels of `pixel_arcmin`.
  Tiling(GridPtr grid, int side, double pixel_arcmin);

  Index size() const { return std::ssize(centres_); }
  Point centre(Index tile) const { return centres_[tile]; }
  const std::shared_ptr<const FlatGrid>& tile_grid() const { return tile_; }

  /// Whether the only tile is the grid itself.
  bool trivial() const { return tile_.get() == grid_.get(); }

  /// One tile of each map. With `stokes`, the maps are Q, U, Q, U... and turn to the tile's axes.
  std::vector<Map> cut(Index tile, const std::vector<MapView>& maps, bool stokes = false) const;

  /// Blends `make(tile)` of every tile into one map, with weights that fall smoothly to zero at
  /// each tile's edge, so that no seam shows. Tiles are made in parallel.
  Map blend(const std::function<Map(Index)>& make) const;

 private:
  GridPtr grid_;
  std::shared_ptr<const FlatGrid> tile_;
  std::vector<Point> centres_;
};

}  // namespace skysift
