#pragma once

#include "skysift/learn/recipes/features.h"

namespace skysift {

struct Prediction {
  Map residual;  ///< in the calibration's unit

  /// The sum over pixels of the residual times each input's term in it.
  Vector shares;
};

/// A model's network, ready to run in single precision. Safe to call from several threads.
class Predictor {
 public:
  Predictor(const Model& model, const std::string& device);

  /// With `applied_to`, the weights found for `features` are applied to those maps instead.
  Prediction operator()(const NetworkInput& features,
                        const NetworkInput* applied_to = nullptr) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace skysift
