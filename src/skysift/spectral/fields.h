#pragma once

#include "skysift/grid/grid.h"

namespace skysift {

/// The modes or the maps of several fields, a column each. A polarized field takes two columns:
/// E and B, or Q and U.
using Fields = Eigen::MatrixXf;

/// A matrix for each multipole, which makes fields of other fields.
using Mixing = std::vector<Matrix>;

/// A grid and a basis, with the transforms between them.
struct Space {
  GridPtr grid;
  BasisPtr basis;

  /// An empty window passes all of the basis.
  Fields maps(Spin spin, const Fields& modes, const Window& window = {}) const;
  Fields modes(Spin spin, const Fields& maps, const Window& window = {}) const;

  /// Scalar maps, averaged over cells `side` radians across and interpolated to other pixels.
  /// Unlike a filter on the modes, this cannot ring.
  Fields smoothed(const Fields& maps, double side, const Rings& onto) const;

  /// Mixes the modes of polarized fields, E and B alike.
  Fields mix(const Mixing& mixing, const Fields& modes) const;
};

Fields as_fields(const std::vector<Map>& columns);
std::vector<Map> as_columns(const Fields& fields);

}  // namespace skysift
