#include "skysift/grid/cell_means.h"

#include "skysift/core/parallel.h"
#include "skysift/grid/binning.h"

namespace skysift {

CellMeans::CellMeans(const Rings& pixels, MapView map, double side)
    : cells(pixels.cells(side)), means(bin(pixels, map, cells)) {
  array(means) = array(means).isNaN().select(0, array(means));
}

Map CellMeans::on(const Rings& pixels) const {
  Map result(pixels.size());
  parallel_for(count(pixels.rings()), [&](Index row) {
    const Ring& ring = pixels.rings()[row];
    add_spread(cells, means, ring, 0, ring.count, &result[ring.first]);
  });
  return result;
}

}  // namespace skysift
