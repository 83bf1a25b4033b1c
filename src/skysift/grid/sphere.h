#pragma once

#include <complex>
#include <mutex>
#include <optional>

#include "skysift/grid/grid.h"
#include "skysift/grid/harmonics/plan.h"

namespace skysift {

/// A range of colatitude and of longitude, in radians. `east` may exceed 2 pi.
struct Box {
  double top;
  double bottom;
  double west;
  double east;

  /// The box with a margin all round.
  Box grown(double margin) const;
};

/// All or part of a pixelisation of the sphere, with spherical harmonics for modes.
class SphereGrid : public Grid {
 public:
  /// A way to cover the whole sphere.
  struct Scheme {
    std::string name;
    std::vector<Ring> rings;
    int lmax;
    int accurate_lmax;
    int nside = 0;  ///< of HEALPix pixels
  };

  /// The pixels of `scheme` whose centres lie in `box`; all of them if there is none.
  SphereGrid(std::shared_ptr<const Scheme> scheme, std::optional<Box> box);

  int nside() const { return scheme_->nside; }

  const std::shared_ptr<const Scheme>& scheme() const { return scheme_; }
  const std::optional<Box>& box() const { return box_; }

  /// The same scheme over another part of the sky.
  std::shared_ptr<const SphereGrid> over(std::optional<Box> box) const;

  Pixelisation pixelisation() const override {
    return nside() > 0 ? Pixelisation::kHealpix : Pixelisation::kCylindrical;
  }
  std::string describe() const override;
  int lmax() const override { return scheme_->lmax; }
  int accurate_lmax() const override { return scheme_->accurate_lmax; }
  BasisPtr basis(int lmax) const override;
  std::vector<Modes> analyse(Spin spin, const std::vector<MapView>& maps, const Basis& basis,
                             const Window& window) const override;
  std::vector<Map> synthesise(Spin spin, const std::vector<MapView>& modes, const Basis& basis,
                              const Window& window) const override;
  Window pixel_window(int lmax) const override;
  GridPtr coarsened(int lmax) const override;
  GridPtr padded(bool polarized) const override;
  bool aligned(const Grid& other) const override;

 private:
  /// Made by the first transform, since many grids never take one.
  const harmonics::Plan& plan() const;

  std::shared_ptr<const Scheme> scheme_;
  std::optional<Box> box_;
  mutable std::once_flag planned_;
  mutable std::optional<harmonics::Plan> plan_;
};

using SphereGridPtr = std::shared_ptr<const SphereGrid>;

/// HEALPix pixels in RING order.
SphereGridPtr healpix_grid(int nside, std::optional<Box> box = std::nullopt);

/// A plate carree image, from its first pixel and the steps to the next row and column. A whole
/// number of columns must go round the sky.
SphereGridPtr car_grid(int rows, int columns, Point first, Point step);

/// The smallest box that holds these HEALPix pixels, given in RING order.
Box healpix_box(int nside, std::span<const int64_t> pixels);

/// Complex a_lm in healpy's order, for m >= 0.
using Alm = std::vector<std::complex<float>>;
Alm to_alm(MapView modes, const Basis& basis, const Window& window);

/// The wall-clock time that this process has spent in spherical harmonic transforms.
double transform_seconds();

}  // namespace skysift
