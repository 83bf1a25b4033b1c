#pragma once

#include <memory>

#include "skysift/linear/prepared_sky.h"
#include "skysift/methods/fit.h"
#include "skysift/methods/pooling.h"

namespace skysift {

/// Runs the stages of a fit on one sky. It only fits: the sky applies the solution.
class Estimator {
 public:
  /// With `simulation`, the covariances come from that sky instead. `purify` matters only to the
  /// default needlet ILC of B; any other purifies the channels.
  Estimator(Sky sky, IlcOptions options, const Sky* simulation = nullptr,
            Purify purify = Purify::kChannels);

  /// The sky, ready for the solution. A network's estimate may be added to it before the fit.
  PreparedSky& sky() { return *sky_; }

  /// Gives bright sources templates of their own. `fit` does so if nobody has yet.
  void add_sources();

  /// Drops the channels that were added, and nulls other components in the next fit.
  void deproject(std::vector<Deprojection> deprojections);

  /// A draw of the noise, from the splits; null without them.
  const PreparedSky* noise() const { return noise_.get(); }
  std::unique_ptr<PreparedSky> take_noise() { return std::move(noise_); }

  /// `trust` scales the odds that a network and its prior are right about this sky.
  Solution fit(double trust = 1, const Pooled& pooled = {});

  /// This sky's evidence on them, to be pooled with that of the other patches of its set.
  Trial trial(Index patch, double trust) const;

 private:
  std::unique_ptr<PreparedSky> prepare_other(Sky sky);
  Fit fit_field(const Plan& plan, int field);
  std::vector<BandWeights> fit_without(const Deprojection& tracer);

  Solution solution_;
  std::unique_ptr<PreparedSky> sky_;
  std::unique_ptr<PreparedSky> noise_;
  std::vector<std::pair<std::unique_ptr<PreparedSky>, double>> terms_;  // in place of the data
  bool sought_sources_ = false;
};

}  // namespace skysift
