#pragma once

#include "skysift/grid/blank.h"
#include "skysift/grid/grid.h"
#include "skysift/simulate/random.h"

namespace skysift {

/// A value for each of a canvas's multipoles.
using Filter = Eigen::ArrayXf;

/// One scalar map, or Q and U; as modes, one set, or E and B.
using Planes = std::vector<Map>;

/// A list of the values, moved: braces would copy them.
template <class First, class... Rest>
std::vector<First> listed(First first, Rest... rest) {
  std::vector<First> list;
  list.push_back(std::move(first));
  (list.push_back(std::move(rest)), ...);
  return list;
}

/// Where a sky is made: the sphere, or a periodic square from which a patch is cut. (A FlatGrid's
/// own modes are mirrored at the edges, so random fields made of them would not be homogeneous.)
class Canvas {
 public:
  static constexpr int kAll = std::numeric_limits<int>::max();

  /// The most maps in one transform. More would be a little faster, and take more memory.
  static constexpr int kBatch = 6;

  /// The whole sphere.
  explicit Canvas(GridPtr sphere);

  /// An even number of pixels a side.
  Canvas(int side, double pixel_arcmin);

  const Grid& grid() const { return *grid_; }
  Index size() const { return grid_->size(); }
  double pixel_area() const { return square(grid_->pixel_size()); }
  double area() const { return pixel_area() * static_cast<double>(size()); }

  /// The distinct multipoles, rising from 0, and the number of modes at each.
  const Filter& ell() const { return ell_; }
  const Filter& density() const { return density_; }

  template <class Function>
  Filter tabulate(const Function& function) const {
    return ell_.unaryExpr([&](float ell) { return static_cast<float>(function(ell)); });
  }

  /// C_ell proportional to ell^slope, with D_ell = `power` at `pivot`; none below ell = 2.
  Filter power_law(double power, double pivot, double slope) const;

  /// The modes of a Gaussian field with this C_ell.
  Modes gaussian(const Filter& spectrum, Random random) const;

  /// A transform on the sphere costs the square of its highest multipole, so what needs only the
  /// larger scales stops at this one. On a square it is the highest of all.
  int coarse_lmax() const;

  /// C_ell proportional to ell^slope, and 0 above `coarse_lmax`.
  Filter coarse_power_law(double slope) const;

  /// A Gaussian map of unit variance whose C_ell has this shape, and its modes.
  Modes unit_modes(const Filter& shape, Random random) const;
  Map unit_field(const Filter& shape, Random random) const;

  /// Modes above `lmax` may be left at zero.
  Planes analyse(const Planes& maps, int lmax = kAll) const;
  Planes synthesise(const Planes& modes) const;
  Map to_map(Modes modes) const;

  /// The same for many fields, each with its own `lmax`. On the sphere those of similar reach share
  /// a transform. Inputs are freed as they are used, and an empty one gives an empty output.
  std::vector<Planes> analyse_each(std::vector<Planes> maps, const std::vector<int>& lmax) const;
  std::vector<Planes> synthesise_each(std::vector<Planes> modes) const;

  Modes filtered(Modes modes, const Filter& filter) const;
  void add_filtered(Modes& sum, MapView modes, const Filter& filter) const;
  Modes no_modes() const { return blank_map(std::ssize(level_)); }

  /// The mean square of the modes at each multipole.
  Filter spectrum(MapView modes) const;

  /// The middle of a square, `side` pixels across.
  Map cut(MapView map, int side) const;

 private:
  void index_multipoles(const std::vector<int32_t>& ell);

  /// (E, B) from the modes of (Q, U) for `sense` = 1, and back for -1, as FlatGrid defines them.
  void turn(Planes& modes, int sense) const;

  /// On the sphere: the multipole of the last mode that is not zero.
  int occupied(const std::vector<MapView>& modes) const;

  /// Takes FFTW's coefficients to modes of variance C_ell.
  float mode_scale() const;

  GridPtr grid_;
  BasisPtr basis_;  // on the sphere only
  int side_ = 0;
  std::vector<int32_t> level_;  // each mode's place in ell_
  Filter ell_;
  Filter log_ell_;
  Filter density_;
};

/// C_ell at a multipole where D_ell is 1.
inline double unit_power(double ell) { return 2 * kPi / (ell * (ell + 1)); }

}  // namespace skysift
