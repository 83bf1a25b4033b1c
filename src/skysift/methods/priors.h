#pragma once

#include "skysift/linear/options.h"
#include "skysift/methods/model.h"
#include "skysift/methods/posterior.h"

namespace skysift {

/// How large weights are expected to be, where the channels' responses are about 1.
inline constexpr double kTypicalWeight = 3;

/// What the priors of a regression are built from.
struct PriorInputs {
  Split split;   ///< of the real channels, for the constraints that every band shares
  Vector ell;    ///< each band's centre
  Matrix shape;  ///< the signal-free maps' covariance over the residual's variance
  const WeightPrior* learnt = nullptr;
  std::optional<WeightPrior> galaxy;

  /// Each band has further coefficients: one for each template of sources, and if it is guarded,
  /// the amplitude of a network's correction.
  int source_templates = 0;
  bool guarded = false;

  /// Each band's covariance of all its signal-free maps, with any network's correction last.
  std::vector<Matrix> covariances;

  /// Whether weights hold across the whole map, whose foregrounds then have one typical spectrum.
  bool one_field = false;

  /// How many foregrounds a model finds above the noise, in a typical band.
  double foregrounds = 2;

  /// Whether the network follows the ILC, and so has no estimate of its own to be trusted.
  bool bare_correction = false;
};

/// Members of a mixture of priors on every band's coefficients. Knowing nothing, weights are
/// moderate, and drift from band to band at an unknown rate. They centre on the mean
/// of a `model`'s, if there is one.
std::vector<Prior> general_priors(const PriorInputs& inputs, const SkyModel* model);

/// The members that a learnt prior adds, which win only on skies that it fits. With a network they
/// trust its correction, and the general ones do not: that is the guard. A bare correction is
/// taken only with a `model`, which says how large it may be.
std::vector<Prior> learnt_priors(const PriorInputs& inputs, const SkyModel* model);

/// The members whose means a set's patches may shift together, in the order of Pooled::shifts.
std::vector<Prior> shiftable_priors(const PriorInputs& inputs);

/// The members that a model of the sky adds: the weights are its own, within wider and wider
/// errors.
std::vector<Prior> model_priors(const PriorInputs& inputs, const SkyModel& model);

/// A learnt prior's mean weights (channels x bands) at other multipoles.
Matrix mean_weights(const WeightPrior& prior, const Vector& ell);

/// The prior that describes these samples of the weights, each channels x bands.
WeightPrior learn_prior(const Vector& ell, const std::vector<Matrix>& samples);

}  // namespace skysift
