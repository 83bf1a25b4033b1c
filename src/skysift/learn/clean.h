#pragma once

#include "skysift/ilc/splits.h"
#include "skysift/learn/predictor.h"

namespace skysift {

struct Cleaning {
  Estimate estimate;
  Record solution;  ///< all that was fitted: weights, whitening and guard
};

/// Cleans skies with one model. Safe to call from several threads.
class Cleaner {
 public:
  explicit Cleaner(Model model, const std::string& device = "auto");

  const Model& model() const { return model_; }

  /// Forms the linear estimate and removes the residual that the network predicts.
  ///
  /// With `saved`, nothing is fitted, and the network runs again on these maps. With `data` too,
  /// the network's own weights are those that it finds for the data, so the result is linear in
  /// `sky`: this is how much of a foreground or of the noise ends up in the data's map.
  ///
  /// Splits pass through the weights that the network finds for the whole maps. The other recipes
  /// have no such weights, and run on each split.
  ///
  /// `scalar` says that the channels' `t` are the model's field already, as in a patch set.
  Cleaning operator()(Sky sky, bool scalar = false, const Record* saved = nullptr,
                      const Sky* data = nullptr) const;

 private:
  Model model_;
  Predictor predictor_;
};

}  // namespace skysift
