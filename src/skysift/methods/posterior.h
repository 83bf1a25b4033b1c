#pragma once

#include <span>
#include <vector>

#include "skysift/linear/moments.h"
#include "skysift/linear/split.h"

namespace skysift {

/// What one band's data say of some unknowns x: log L = h . x - x' P x / 2.
struct Likelihood {
  Matrix precision;  ///< P
  Vector pull;       ///< h
};

/// The likelihood of a band's regression coefficients, and after them of any shared errors.
///
/// The signal-free maps have `covariance` D, and `cross` c with the reference. The best
/// coefficients would give c + D beta = 0 but for chance, whose covariance is D / `information`,
/// and for errors of calibration, which leak the signal into those maps. A regression would use
/// that to cancel the signal, and more modes do not help. Each column of `shared` is the change of
/// c for one sigma of an error that all bands have; those of `own` are the band's alone.
Likelihood likelihood(const Matrix& covariance, const Vector& cross, double information,
                      const Matrix& shared, const Matrix& own);

/// The likelihood of all bands' coefficients, one band after another, whatever the shared errors.
Likelihood join_bands(const std::vector<Likelihood>& bands, Index coefficients);

/// A Gaussian prior on the coefficients of all bands, one band after another.
class Prior {
 public:
  /// `odds` weigh it against the other priors of a mixture.
  Prior(Vector mean, Matrix precision, double odds = 1);

  const Vector& mean() const { return mean_; }
  const Matrix& precision() const { return precision_; }
  double odds() const { return odds_; }
  double log_weight() const { return std::log(odds_) + log_norm_; }

  void scale_odds(double factor) { odds_ *= factor; }

 private:
  Vector mean_;
  Matrix precision_;
  double odds_;
  double log_norm_;
};

/// The likelihood of x, if the prior's mean were greater by `design` times x.
Likelihood likelihood_of_mean(const Prior& prior, const Likelihood& likelihood,
                              const Matrix& design);

struct Posterior {
  Vector beta;    ///< the mean
  Vector shares;  ///< each prior's probability, given the data
};

/// Combines a mixture of priors with a likelihood. The evidence decides among the priors,
/// unless their `shares` are given.
Posterior posterior(std::span<const Prior> priors, const Likelihood& likelihood,
                    const Vector& shares = {});

}  // namespace skysift
