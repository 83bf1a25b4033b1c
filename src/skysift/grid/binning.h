#pragma once

#include <functional>
#include <memory>

#include "skysift/grid/holes.h"

namespace skysift {

/// Calls `visit(cell, ring, begin, end)` for each run of pixels [begin, end) in one ring and one
/// cell. Runs in parallel, but each cell is visited by one thread, in a fixed order.
void visit_runs(const Rings& pixels, const Rings& cells,
                const std::function<void(Index, const Ring&, Index, Index)>& visit);

/// The mean of the finite pixels in each cell; NaN where there are none.
Map bin(const Rings& pixels, MapView map, const Rings& cells);

/// Interpolates one row of a map linearly to the pixels `begin` to `end` of another ring, and adds
/// `share` of that to `out`, which starts at `begin`.
void add_along(const Ring& from, MapView map, const Ring& ring, int begin, int end, float share,
               float* out);

/// The same from the rows of `cells` on either side of the ring.
void add_spread(const Rings& cells, MapView map, const Ring& ring, int begin, int end, float* out);

/// The same for several maps and a whole ring. `values` has a column for each cell and a row for
/// each map; so has the result, with a column for each pixel.
Eigen::MatrixXf spread(const Rings& cells, const Eigen::Ref<const Eigen::MatrixXf>& values,
                       const Ring& ring);

/// A mask on other pixels of the same frame: the mean where they are larger, the nearest value
/// where they are smaller, and `outside` beyond the mask's edge.
Map regrid_mask(const Rings& from, MapView mask, const Rings& to, float outside);

/// A mask at ever coarser resolutions, so that laying it on many grids costs little more than one.
class Pyramid {
 public:
  /// An empty mask is 1 throughout.
  Pyramid(std::shared_ptr<const Rings> pixels, MapView mask);

  /// About the mask's mean over each of other pixels, and 0 beyond its edge; empty if that is 1.
  Map on(const Rings& to) const;

 private:
  std::shared_ptr<const Rings> pixels_;
  MapView mask_;
  std::vector<std::pair<Rings, Map>> levels_;
};

/// The value of the pixel of `from` that holds each pixel of `to`; `outside` where none does.
Map regrid_nearest(const Rings& from, MapView map, const Rings& to, float outside);

}  // namespace skysift
