#pragma once

#include "skysift/methods/model.h"
#include "skysift/methods/posterior.h"

namespace skysift {

/// One patch's evidence on a learnt prior, and on the network that came with it.
struct Trial {
  Index patch;
  Plan plan;
  ModelData data;
};

/// The evidence of a set's patches together.
///
/// Behind the CMB, one small patch can barely show that a network is wrong about its dust, but
/// thirty can. They also measure the change of weights that they all want.
class Pooling {
 public:
  explicit Pooling(std::vector<Trial> trials);

  /// For any patch of the set. Its own signal has no part in its shifts.
  Pooled of_patch(Index patch) const;

 private:
  std::vector<Shift> shifts_without(Index patch) const;

  Matrix free_;  // the signal-free weights that shifts are made of
  std::vector<std::pair<Index, std::vector<Likelihood>>> by_patch_;
  Vector odds_;
};

}  // namespace skysift
