#include "skysift/spectral/fields.h"

#include "skysift/core/parallel.h"
#include "skysift/grid/cell_means.h"

namespace skysift {
namespace {

std::vector<MapView> column_views(const Fields& fields) {
  std::vector<MapView> columns;
  for (const auto& column : fields.colwise()) columns.emplace_back(column.data(), column.size());
  return columns;
}

}  // namespace

Fields as_fields(const std::vector<Map>& columns) {
  Fields fields(std::ssize(columns[0]), count(columns));
  for (int k = 0; k < count(columns); ++k) fields.col(k) = array(MapView(columns[k]));
  return fields;
}

std::vector<Map> as_columns(const Fields& fields) {
  std::vector<Map> columns;
  for (const MapView column : column_views(fields))
    columns.emplace_back(column.begin(), column.end());
  return columns;
}

Fields Space::maps(Spin spin, const Fields& modes, const Window& window) const {
  return as_fields(grid->synthesise(spin, column_views(modes), *basis,
                                    window.empty() ? all_pass(basis->lmax) : window));
}

Fields Space::modes(Spin spin, const Fields& maps, const Window& window) const {
  return as_fields(grid->analyse(spin, column_views(maps), *basis,
                                 window.empty() ? all_pass(basis->lmax) : window));
}

Fields Space::smoothed(const Fields& maps, double side, const Rings& onto) const {
  side = std::max(side, 1.5 * grid->row_spacing());
  std::vector<Map> smooth;
  for (const MapView map : column_views(maps))
    smooth.push_back(CellMeans(*grid, map, side).on(onto));
  return as_fields(smooth);
}

Fields Space::mix(const Mixing& mixing, const Fields& modes) const {
  Fields mixed = Fields::Zero(modes.rows(), 2 * mixing[0].rows());
  parallel_blocks(modes.rows(), [&](Index begin, Index end) {
    for (Index mode = begin; mode < end; ++mode) {
      if (basis->ell[mode] >= count(mixing)) continue;
      const Matrix& matrix = mixing[basis->ell[mode]];
      for (Index to = 0; to < matrix.rows(); ++to) {
        double e = 0;
        double b = 0;
        for (Index from = 0; from < matrix.cols(); ++from) {
          e += matrix(to, from) * modes(mode, 2 * from);
          b += matrix(to, from) * modes(mode, 2 * from + 1);
        }
        mixed(mode, 2 * to) = static_cast<float>(e);
        mixed(mode, 2 * to + 1) = static_cast<float>(b);
      }
    }
  });
  return mixed;
}

}  // namespace skysift
