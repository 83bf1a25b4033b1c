#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "skysift/grid/grid.h"
#include "skysift/physics/bandpass.h"
#include "skysift/physics/beam.h"
#include "skysift/physics/spectrum.h"

namespace skysift {

/// What to separate. kT also stands for any map that is scalar already, such as a patch set's.
enum class Field { kT, kE, kB, kQU };

template <>
struct Spelling<Field> {
  static constexpr auto what = "field";
  static constexpr std::array names = {"T", "E", "B", "QU"};
};

/// Pixel values that are never changed while they are shared. The owner may be a NumPy array.
struct Pixels {
  Pixels() = default;
  explicit Pixels(Map map);
  Pixels(MapView values, std::shared_ptr<const void> owner);

  bool empty() const { return values.empty(); }

  /// Leaves these empty, and gives the values: without a copy, if nobody else holds them.
  Map take();

  MapView values;
  std::shared_ptr<const void> owner;

 private:
  Map* map_ = nullptr;  // the owner, if that is a Map
};

std::vector<MapView> views(const std::vector<Pixels>& maps);

/// A mask or a map of labels, which need not share the channels' pixels.
struct Layer {
  GridPtr grid;
  Frame frame = Frame::kUnknown;
  Pixels pixels;
};

/// A channel's maps, with NaN where it has no data. Q and U follow the COSMO convention.
struct Stokes {
  Pixels t;
  Pixels q;
  Pixels u;
  Pixels temperature = {};  ///< of a patch whose `t` is an E or B map; optional
};

struct Channel {
  std::string name;
  Bandpass bandpass;
  Beam beam;
  double gain_error = 0;  ///< rms calibration error, as a fraction
  double beam_error = 0;  ///< rms error of the beam's width, as a fraction

  /// A template is a map that holds none of the signal, such as a dust tracer, in any unit.
  bool is_template = false;

  GridPtr grid;
  Frame frame = Frame::kUnknown;
  Stokes maps;
  double to_uk = 1;  ///< takes the maps' values to uK_CMB

  /// Maps of the same sky with independent noise, whose differences show that noise; or none.
  std::vector<Stokes> splits;

  std::optional<Layer> mask;  ///< 0 where the channel's values are not data
  std::optional<Layer> hits;  ///< its own depth, as inverse variance in any unit; 0 for no data

  /// What the map maker kept of each multipole; the last value holds beyond. Empty for all.
  Window transfer;

  /// The Fourier modes with |l_x| or |l_y| below these are not to be trusted.
  std::array<double, 2> fourier_cut = {0, 0};

  bool has_cut() const { return fourier_cut != std::array{0.0, 0.0}; }

  bool has_pixel_window = true;
};

/// The shapes of bands. At most one is given; with none, skysift chooses.
struct BandChoice {
  std::vector<double> fwhm_arcmin;  ///< Gaussian needlets
  std::vector<double> peaks;        ///< cosine needlets
  std::vector<double> edges;        ///< top hats, tapered if `widths` are given
  std::vector<double> widths;
};

/// Channels that see the same sky, and how to combine them.
struct Sky {
  std::vector<Channel> channels;
  std::optional<Beam> beam;          ///< of the output
  Frame frame = Frame::kUnknown;     ///< of the output; needed where the channels' frames differ
  int lmax = 0;                      ///< of the output; 0 keeps all that the grid and beam hold
  int taper_width = 0;               ///< rolls the output off with a tanh this far below lmax
  std::optional<Layer> mask;         ///< the weight of each pixel in the fit
  std::optional<Layer> inpaint;      ///< 0 where bright sources are to be painted over
  std::optional<Layer> regions;      ///< the region of each pixel, from 0
  std::optional<Layer> region_fits;  ///< bit n marks where region n is fitted; optional
  std::optional<Layer> hits;         ///< the depth, as inverse variance in any unit
  BandChoice bands;

  /// Each channel's response in uK_CMB; 0 for templates.
  Vector response(const Spectrum& spectrum) const;

  /// The channel whose grid the output takes: of those with the finest pixels, the largest.
  const Channel& finest() const;

  /// Refuses a sky that cannot be combined, with the reason.
  void check(Field field) const;
};

inline constexpr int kMaxChannels = 64;

/// The map or maps that a field is made from: T, or Q and U.
std::vector<Pixels Stokes::*> members(Field field);
std::vector<MapView> planes(const Stokes& maps, Field field);

}  // namespace skysift
