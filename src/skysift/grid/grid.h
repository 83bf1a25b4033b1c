#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "skysift/core/text.h"
#include "skysift/grid/rings.h"

namespace skysift {

enum class Frame { kUnknown, kGalactic, kEquatorial, kEcliptic };

template <>
struct Spelling<Frame> {
  static constexpr auto what = "coordinate system";
  static constexpr std::array names = {"unknown", "galactic", "equatorial", "ecliptic"};
};

enum class Pixelisation { kFlat, kHealpix, kCylindrical };

/// What each entry of a Modes is: spherical harmonics, or a plane's cosines.
struct Basis {
  int lmax = 0;
  int rows = 0;  ///< on a plane, with `columns`: the shape of the array of cosines
  int columns = 0;
  double area = 4 * kPi;       ///< of the sphere or plane that the modes fill
  std::vector<int32_t> ell;    ///< above lmax for modes that are not used
  std::vector<uint8_t> wedge;  ///< the direction of the wave, in 256 parts of equally many modes

  Index size() const { return std::ssize(ell); }

  /// The number of modes at each multipole.
  Window density;
};

using BasisPtr = std::shared_ptr<const Basis>;

class Grid;
using GridPtr = std::shared_ptr<const Grid>;

/// What a transform acts on: scalar maps, or pairs of maps (Q, U) whose modes are pairs (E, B) with
/// healpy's signs.
enum class Spin { kZero, kTwo };

/// The spin of one channel's maps: T alone, or Q and U.
inline Spin spin_of(size_t planes) { return planes == 2 ? Spin::kTwo : Spin::kZero; }

/// Pixels and their harmonic transforms. A transform takes the maps or modes of many channels at
/// once, which is much faster than one at a time.
class Grid : public Rings, public std::enable_shared_from_this<Grid> {
 public:
  using Rings::Rings;
  Grid(const Grid&) = delete;
  Grid& operator=(const Grid&) = delete;
  virtual ~Grid() = default;

  virtual Pixelisation pixelisation() const = 0;

  /// As in "HEALPix, nside 128".
  virtual std::string describe() const = 0;

  /// The highest multipole that the pixels hold, and the highest that transforms well in one pass.
  virtual int lmax() const = 0;
  virtual int accurate_lmax() const { return lmax(); }

  virtual BasisPtr basis(int lmax) const = 0;

  /// The modes of maps, times `window`.
  virtual std::vector<Modes> analyse(Spin spin, const std::vector<MapView>& maps,
                                     const Basis& basis, const Window& window) const = 0;

  /// The maps of modes times `window`. Empty modes stand for zeros.
  virtual std::vector<Map> synthesise(Spin spin, const std::vector<MapView>& modes,
                                      const Basis& basis, const Window& window) const = 0;

  /// The smoothing that averaging over a pixel does, averaged over directions.
  virtual Window pixel_window(int lmax) const;

  /// The cheapest grid over the same sky that holds multipoles up to `lmax`.
  virtual GridPtr coarsened(int lmax) const = 0;

  /// The grid with a margin in which maps can fall to zero; itself where transforms need none.
  virtual GridPtr padded(bool polarized) const = 0;

  /// Whether the other grid's pixels coincide with these wherever the two overlap.
  virtual bool aligned(const Grid& other) const = 0;

  Modes to_modes(MapView map, const Basis& basis) const;
  Map to_map(MapView modes, const Basis& basis, const Window& window) const;
  Map to_map(MapView modes, const Basis& basis) const;
};

/// A window that lets everything through.
inline Window all_pass(int lmax) { return Window(lmax + 1, 1.0); }

std::vector<MapView> views(const std::vector<Map>& maps);

/// Multiplies a window by another, whose last value holds beyond its end.
void multiply(Window& window, const Window& factor);

/// Adds `modes` times `window` to `sum`.
void add_filtered(Modes& sum, MapView modes, const Basis& basis, const Window& window);

/// The mean product of two sets of modes at each multipole.
Window cross_spectrum(MapView a, MapView b, const Basis& basis);

/// The window of pixels that are parallelograms with these pairs of edges.
Window window_of_pixels(const std::vector<std::array<Eigen::Vector2d, 2>>& edges, int lmax);

}  // namespace skysift
