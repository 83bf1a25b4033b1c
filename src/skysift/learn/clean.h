#pragma once

#include "skysift/ilc/splits.h"
#include "skysift/learn/predictor.h"
#include "skysift/methods/pooling.h"
#include "skysift/sky/patch_set.h"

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
  /// `pooled` is what the rest of its set says of the network, if the sky is a patch.
  ///
  /// `scalar` says that the channels' `t` are the model's field already, as in a patch set.
  Cleaning operator()(Sky sky, bool scalar = false, const Record* saved = nullptr,
                      const Sky* data = nullptr, const Pooled& pooled = {}) const;

  /// Judges the network on a sample of a set's patches together.
  Pooling pool(const PatchSet& set) const;

  /// The linear map that `operator()` applies with `saved` and `data`, for sky after sky without
  /// splits. The data are examined only once. It must not outlive this cleaner.
  std::function<Estimate(Sky)> linearized(Record saved, Sky data) const;

 private:
  void check(const Record* saved, bool linearizing) const;

  Model model_;
  Predictor predictor_;
};

}  // namespace skysift
