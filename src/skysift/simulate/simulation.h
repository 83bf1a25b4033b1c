#pragma once

#include <array>
#include <memory>
#include <set>

#include "skysift/core/quadrature.h"
#include "skysift/simulate/cutout.h"
#include "skysift/simulate/parameters.h"
#include "skysift/sky/patch_set.h"

namespace skysift {

enum class Component { kCmb, kKsz, kTsz, kCib, kRadio, kDust, kSynchrotron, kFreeFree, kAme };

template <>
struct Spelling<Component> {
  static constexpr auto what = "component";
  static constexpr std::array names = {"cmb",  "ksz",         "tsz",      "cib", "radio",
                                       "dust", "synchrotron", "freefree", "ame"};
};

std::set<Component> all_components();

/// A measured factor on a power spectrum; 1 if it is empty.
struct Colour {
  std::vector<double> ell;  ///< rising
  std::vector<double> logarithm;

  double operator()(double multipole) const {
    return ell.empty() ? 1 : std::exp(interpolate(ell, logarithm, multipole));
  }
};

/// Noise that is added behind the beam: level^2 (1 + (ell / knee)^slope).
struct Noise {
  double uk_arcmin = 0;
  double knee = 0;
  double slope = -3;
  Colour colour = {};
  int tube = 0;  ///< channels with the same positive number look through the same atmosphere

  /// N_ell in uK^2 sr.
  double power(double multipole) const;

  /// The share of that power which the channels of a tube have in common.
  double shared(double multipole) const;
};

struct SimulatedChannel {
  std::string name;
  Bandpass bandpass;
  Beam beam;
  double gain_error = 0;
  Noise noise = {};
  Noise polarized_noise = {};  ///< of Q and of U
  SkyMap hits = {};            ///< relative to those at which the noise is quoted; optional
  SkyMap foregrounds = {};     ///< the user's own, before the beam; optional
};

/// A user's map of a Galactic component at one frequency.
struct GalacticTemplate {
  Component component = Component::kDust;
  SkyMap map;
  double ghz = 0;
  bool small_scales = true;
  int layer = 0;  ///< templates of a component with the same positive number share small scales

  /// Spectral parameters that replace those drawn for the sky: "beta", "temperature", "peak_ghz".
  std::map<std::string, SkyMap> parameter_maps;
  std::map<std::string, double> parameters;
};

/// ell, then D_ell in uK^2: lensed TT, EE, BB, TE, and tensor EE, BB for r = 1.
using CmbRow = std::array<double, 7>;

struct Simulation {
  Index count = 1;
  uint64_t seed = 0;
  Field field = Field::kT;

  int size = 128;  ///< of a patch, in pixels
  double pixel_arcmin = 1;
  int nside = 0;  ///< of the sphere; 0 for patches
  int lmax = 0;   ///< the maps hold nothing above it; 0 for no limit

  int splits = 0;      ///< of each channel on the sphere; 0 for none
  int noise_draw = 0;  ///< another number gives other noise, of the same level and depth

  std::vector<SimulatedChannel> channels;
  Beam beam;                ///< of the truth
  bool common_beam = true;  ///< brings the channels to `beam` too
  bool apply_gains = true;
  bool with_stokes = true;        ///< whether E or B patches also hold Q and U
  bool with_temperature = false;  ///< and T
  bool with_hits = true;          ///< whether skies whose noise is uneven hold a map of it

  std::set<Component> components = all_components();
  Ranges ranges = default_ranges();
  std::map<Component, Colour> colours;  ///< of the synthetic Galaxy's polarization
  bool correlated = false;        ///< lets foregrounds trace the signal: for tests, not training
  Spectrum tsz{"y"};              ///< may be relativistic
  std::vector<CmbRow> cmb_table;  ///< empty for the shipped one

  std::vector<GalacticTemplate> templates;
  Region region;
  SkyMap cmb_map;  ///< the user's signals, in place of synthetic ones
  SkyMap y_map;
  bool signal_in_channels = false;  ///< whether the channels' `foregrounds` hold those two

  bool has(Component component) const { return components.contains(component); }

  /// Refuses what cannot be simulated, with the reason.
  void check() const;

  /// The components, the ranges with their defaults filled in, and each channel's noise.
  Json describe() const;
};

/// The channels of a simulation on its grid, without maps.
Sky empty_sky(const Simulation& simulation);

/// Patches that are made when asked for. Each depends only on the seed and its index.
std::unique_ptr<PatchSet> simulate_patches(const Simulation& simulation);

/// One HEALPix sky. Its channels hold T, and Q and U unless the field is T. Its truth holds "cmb"
/// and "y", and with polarization "cmb_E" and "cmb_B".
Patch simulate_sphere(const Simulation& simulation);

}  // namespace skysift
