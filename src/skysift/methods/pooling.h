#pragma once

#include "skysift/methods/regression.h"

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

  /// What the others say, for any patch of the set.
  Pooled of_patch(Index patch) const;

 private:
  struct Tried {
    Index patch = 0;
    std::vector<Likelihood> shifts;  ///< in the order of Pooled::shifts; none if its fit failed
    Verdict verdict = {};
  };

  std::vector<Shift> shifts_without(Index patch) const;
  Vector odds_without(Index patch) const;

  Matrix free_;  // the signal-free weights that shifts are made of
  std::vector<Tried> tried_;
  Vector odds_;  // from them all, for the patches that were not tried
};

}  // namespace skysift
