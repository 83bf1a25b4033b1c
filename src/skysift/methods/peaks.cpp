#include "skysift/methods/peaks.h"

#include "skysift/linear/combine.h"
#include "skysift/methods/outliers.h"
#include "skysift/methods/regression.h"

namespace skysift {
namespace {

constexpr float kPeakSigmas = 2.5F;

/// The peaks hold some of the error of the weights that found them; each round leaves less.
constexpr int kPeakRounds = 3;

/// Peaks are worth the time once they hold this share of the map's variance.
constexpr float kPeakShare = 0.2F;

/// The part of a map that stands out, of the pixels that are fitted. None if that is little.
Map peaks_of(Map map, MapView weight, MapView sources) {
  const auto [middle, rms] = scale_of(map, weight);
  const float threshold = kPeakSigmas * rms;
  if (!(threshold > 0)) return {};

  array(map) = (array(map) - middle) / threshold;
  if (!weight.empty()) array(map) *= array(weight).sign();
  const float variance = array(map).square().sum();
  array(map) *= 1 - array(map).square().max(1).inverse();
  if (!sources.empty()) array(map) *= (1 - array(sources)).square();
  if (array(map).square().sum() < kPeakShare * variance) return {};
  array(map) *= threshold;
  return map;
}

}  // namespace

std::optional<Stack> without_peaks(const Plan& plan, const Stack& stack, MapView sources) {
  const IlcOptions& options = plan.options;
  const Vector response = plan.shared[0].response.head(plan.channels);
  const bool like_cmb = response.isConstant(response[0], 1e-6);  // which has no peaks
  if (!options.uses(Stage::kPeaks) || options.domain != Domain::kHarmonic || like_cmb)
    return std::nullopt;
  std::optional<Stack> calm;
  for (int round = 0; round < kPeakRounds; ++round) {
    const Matrix weights = fit_bands(plan, band_samples(calm ? *calm : stack, plan.windows));
    const Map peaks =
        peaks_of(stack.grid->to_map(combine_bands(stack, plan.windows, weights), *stack.basis),
                 stack.weight, sources);
    if (peaks.empty()) break;
    const Modes modes = stack.grid->to_modes(peaks, *stack.basis);
    calm = stack;
    calm->subtract_signal(modes);
  }
  return calm;
}

}  // namespace skysift
