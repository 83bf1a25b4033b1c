#pragma once

#include <optional>

#include "skysift/core/record.h"
#include "skysift/sky/sky.h"

namespace skysift {

/// Where one set of weights holds: each is a choice of bands times a choice of neighbourhood.
enum class Domain {
  kAuto,
  kGlobal,    ///< one band, the whole map
  kRegions,   ///< one band, each labelled region
  kLocal,     ///< one band, around each pixel
  kHarmonic,  ///< top-hat bands, the whole map
  kNeedlet,   ///< smooth bands, around each pixel
};

template <>
struct Spelling<Domain> {
  static constexpr auto what = "domain";
  static constexpr std::array names = {"auto", "global", "regions", "local", "harmonic", "needlet"};
};

inline bool has_bands(Domain domain) {
  return domain == Domain::kHarmonic || domain == Domain::kNeedlet;
}
inline bool is_local(Domain domain) {
  return domain == Domain::kLocal || domain == Domain::kNeedlet;
}

/// The parts of the default fit that can be switched off. docs/method.md says what each gains.
enum class Stage { kModel, kGalaxy, kLocal, kSources, kPeaks, kTracing };

template <>
struct Spelling<Stage> {
  static constexpr auto what = "stage";
  static constexpr std::array names = {"model", "galaxy", "local", "sources", "peaks", "tracing"};
};

/// A component to null.
struct Deprojection {
  /// Reads a Spectrum, with two more keys: "bands=2-4" (from 0) and "strength=0.9" or "auto".
  explicit Deprojection(std::string_view text);

  /// Reads back as the same deprojection.
  std::string text() const;

  bool applies_to(int band) const { return band >= first_band && band <= last_band; }
  bool complete() const { return strength == 1 && first_band == 0 && last_band == kLastBand; }

  /// Whether the data choose its strength. Until they have, that is 0.
  bool chosen() const { return strength == 0; }

  static constexpr int kLastBand = 9999;
  Spectrum spectrum;
  int first_band = 0;
  int last_band = kLastBand;
  double strength = 1;  ///< the share to remove of what the ILC would otherwise let through
};

/// A change of the weights in every band.
struct Shift {
  Vector mean;
  Matrix errors;  ///< a column for each independent error, of one sigma
};

/// What the other patches of a set say of a learnt prior. It is empty for a sky on its own.
struct Pooled {
  Vector odds;                ///< a factor for each of the prior's members
  std::vector<Shift> shifts;  ///< that they want: with the network, and without it
};

/// A Gaussian prior on the weights in each of some bands, learnt from skies with known signal.
struct WeightPrior {
  Vector ell;         ///< each band's centre
  Matrix mean;        ///< channels x bands
  Matrix covariance;  ///< of all the bands' weights, one band after another
  double trust = 1;   ///< scales its odds against the priors that were not learnt
  Pooled pooled = {};

  void store(Record& record) const;
  static WeightPrior from_record(const Record& record);
};

struct IlcOptions {
  Spectrum target;
  Field field = Field::kT;
  Domain domain = Domain::kAuto;
  std::vector<Deprojection> deproject;
  bool chooses_strengths() const { return std::ranges::any_of(deproject, &Deprojection::chosen); }

  /// Plain minimum-variance weights, with no control of bias.
  bool textbook = false;

  /// Takes covariances from the products of each channel's two splits.
  bool cross_splits = false;

  /// The size of textbook neighbourhoods: the ILC bias to allow, or else each band's FWHM.
  double bias_tolerance = 0.01;
  std::vector<double> kernel_arcmin;

  std::optional<WeightPrior> prior;

  std::vector<Stage> without;
  bool uses(Stage stage) const { return !textbook && std::ranges::count(without, stage) == 0; }

  /// All but the prior.
  Json to_json() const;
  static IlcOptions from_json(const Json& json);
};

}  // namespace skysift
