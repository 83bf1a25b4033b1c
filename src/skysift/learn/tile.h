#pragma once

#include "skysift/learn/model.h"
#include "skysift/linear/moments.h"
#include "skysift/linear/plan.h"

namespace skysift {

/// A channel as it is once brought to a common beam and grid, without its maps.
Channel harmonised(const Channel& channel, const Beam& beam, GridPtr grid);

/// A small flat sky at one beam, ready for a network.
struct Tile {
  /// Takes each channel's `t`, and whatever else the sky has that the model looks at.
  Tile(const Sky& sky, const Model& model);
  Tile(const Sky& sky, Stack stack, const Model& model);

  Stack stack;
  Plan plan;                                ///< with the bands of the model's prior
  std::vector<std::vector<Pixels>> stokes;  ///< as SignalFree takes them
  Pixels hits;

  /// Each band's covariance.
  std::vector<Sample> samples() const { return band_samples(stack, plan.windows); }
};

}  // namespace skysift
