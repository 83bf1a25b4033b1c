#pragma once

#include "skysift/jobs/maps.h"

namespace skysift {

struct IlcJob {
  MapFiles files;

  /// The keys of IlcOptions::to_json that the user gave. With saved weights they must agree.
  Json options = Json::object();

  Path covariance_from;  ///< a simulated sky or set, to fit the weights to
  Path prior_from;       ///< a model, whose learnt prior on the weights to use
};

void run_ilc(const IlcJob& job);

}  // namespace skysift
