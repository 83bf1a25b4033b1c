#pragma once

#include "skysift/linear/prepared_sky.h"
#include "skysift/spectral/parameter_filter.h"

namespace skysift {

/// Smooth maps of the spectral parameters of dust and synchrotron, fitted to signal-free Q and U.
///
/// Where a spectrum varies over the sky, weights on E or B must null one more foreground for each
/// parameter, and pay for that in noise. But in Q and U each is only the emitter itself times a
/// real, smooth field, and so can be measured far better and subtracted.
class SpectralFit {
 public:
  /// Whether a sky has Q and U in enough channels, and nothing deprojected that a fit could undo.
  static bool suits(const PreparedSky& sky);

  /// When the filters between the channels are chosen. Choosing them again from what a round has
  /// left overfits, and is only for weights that were saved with that.
  enum class Filters { kOnce, kEachRound };

  explicit SpectralFit(const PreparedSky& sky, Filters filters = Filters::kOnce);

  Filters filters() const { return filters_; }

  /// Takes what varying spectra add out of a sky's channels: this sky, or another prepared alike.
  /// That is linear in the sky and signal-free, so a split's map keeps only its own noise.
  void subtract_from(PreparedSky& sky) const;

  /// The rms of each emitter's parameters, in units of the usual.
  Json findings() const;

 private:
  std::vector<Sample> band_covariances(const Plan& plan, const Fields& channels) const;
  Mixing tabulate(const Plan& plan, const std::vector<Matrix>& by_band) const;
  void choose_filters(const PreparedSky& sky, const Fields& channels);
  void weigh_pixels(const Fields& unexplained);
  Fields second_moments(const Fields& channels) const;

  Filters filters_;
  Space space_;
  Eigen::ArrayXf seen_;    // falls to 0 at the footprint's edge
  Eigen::ArrayXf weight_;  // that, over the local variance of what the fit leaves

  // Between the channels, the emitters' amplitudes, their moments, and the filter's white data.
  Mixing to_amplitudes_;
  Mixing to_data_;
  Mixing response_;
  Mixing from_first_;
  Mixing from_second_;

  std::optional<MomentExpansion> expansion_;
  std::optional<ParameterFilter> filter_;
  Fields parameters_;  // maps, which the second moments are made with
};

}  // namespace skysift
