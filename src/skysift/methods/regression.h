#pragma once

#include "skysift/methods/model.h"
#include "skysift/methods/posterior.h"
#include "skysift/methods/priors.h"

namespace skysift {

/// The probabilities of a learnt prior's members, and last of all the other priors together, before
/// and after one sky's data.
struct Verdict {
  Vector before;
  Vector after;
};

/// The ILC of a plan as one Bayesian regression over all bands: of the reference on the
/// signal-free maps.
///
/// It takes from the whole data only their scales (variances, and axes for the coefficients),
/// which do not depend on the signal's sign. What does is read from the samples passed in, so
/// weights are independent of any signal that those leave out.
class Regression {
 public:
  /// `whole` holds each band's sample; one with no modes stands for a band not seen. With `data`
  /// for them, models of the sky join the priors.
  Regression(const Plan& plan, const std::vector<Sample>& whole, const ModelData* data = nullptr);

  /// The coefficients of every band (a column each) that these samples imply.
  Matrix coefficients(const std::vector<Sample>& samples) const;

  /// What one neighbourhood says of a change to a band's coefficients. `cross` holds the products
  /// of the signal-free maps with the estimate, whose variance is `variance`.
  Likelihood local_likelihood(int band, const Matrix& covariance, const Vector& cross,
                              double variance, double modes) const;

  /// The weights of these coefficients, held to the band's own constraints at least cost.
  Vector weights(int band, const Vector& beta, const Matrix& covariance) const;

  /// The coefficients of a signal-free change to the weights of the sky's own channels, which
  /// leaves bright sources as they were. There must be a model.
  Vector coefficients_of(int band, const Vector& change) const;

  const Split& split(int band) const { return splits_[band]; }

  /// The variance of a band's signal and residual, and the part of it that is likely residual.
  double variance(int band) const { return variance_[band]; }
  double residual_share(int band) const;

  /// The model that the evidence favours, if there is any, and the probability of all models.
  const SkyModel* best_model() const { return models_.empty() ? nullptr : &models_[best_model_]; }
  double model_share() const { return model_share_; }

  /// What the whole data say of a learnt prior; empty if there is none to judge.
  const Verdict& verdict() const { return verdict_; }

  /// For each of the priors that may be shifted, what the whole data say of the amounts of `free`
  /// (channels x shifts) to add to its weights, and after those of each channel's calibration.
  std::vector<Likelihood> shift_likelihoods(const Matrix& free) const;

 private:
  void choose_priors(std::vector<Prior> learnt, const std::vector<Prior>& modelled,
                     const std::vector<Prior>& general);
  /// What a likelihood is for: to fit the weights, to choose among the plain ILC's priors, or to
  /// judge a learnt one.
  enum class Use { kFit, kChoice, kTrial };

  Vector shares(std::span<const Prior> priors, Index learnt,
                const std::vector<Sample>& samples) const;
  Likelihood joint_likelihood(const std::vector<Sample>& samples, Use use) const;
  double residual_of(const SkyModel& model, int band) const;
  Matrix shape(int band, const Sample& sample) const;

  const Plan& plan_;
  std::vector<Sample> whole_;
  std::vector<Split> splits_;  // by band, all with the same coefficients
  std::vector<std::optional<Split>> restrictions_;
  std::vector<Matrix> leaks_;  // by band: the signal-free maps' responses to each error
  Vector variance_;            // of the signal and residual in each band
  Matrix to_beta_;
  PriorInputs inputs_;
  std::vector<Prior> priors_;
  Index learnt_ = 0;  // the first of those
  std::vector<SkyModel> models_;
  Index best_model_ = 0;
  double model_share_ = 0;
  Verdict verdict_;

  // A band that holds neither signal nor much error is measured very well, and matters little. This
  // variance is added to every band when the guard judges a network, so that such bands do not.
  double judging_floor_ = 0;
};

/// The coefficients for each of several sets of samples, found in parallel.
std::vector<Matrix> fit_folds(const Regression& regression,
                              const std::vector<std::vector<Sample>>& samples);

/// Weights (channels x bands) from these samples as they are, with nothing left out.
Matrix fit_bands(const Plan& plan, const std::vector<Sample>& samples);

/// A covariance from cross-splits, which noise can leave indefinite, made positive.
Sample mended(const Plan& plan, Sample sample);

/// Rough weights for a band, and the variance that they leave. They are held back enough that they
/// cannot hide the signal by way of calibration errors.
std::pair<Vector, double> rough_weights(const Plan& plan, int band, const Sample& sample);

}  // namespace skysift
