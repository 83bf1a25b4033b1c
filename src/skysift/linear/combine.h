#pragma once

#include "skysift/linear/moments.h"
#include "skysift/linear/solution.h"

namespace skysift {

/// The bands of a stack as maps, each on the coarsest grid that holds it. A fit and the weights
/// that come of it need the same ones, so they are kept as far as memory allows.
class BandCache {
 public:
  /// Multipoles below `lowest` stay out of the maps, and so take a band's mean weights.
  BandCache(const Plan& plan, const Stack& stack, int lowest);

  const Stack& stack() const { return stack_; }
  GridPtr grid(int band);

  /// The maps of the channels for which `used` is not 0.
  BandMaps maps(int band, const Vector& used);

  /// The same for another stack on the same grid. These are not kept.
  BandMaps maps_of(const Stack& other, int band, const Vector& used);

  /// Forgets the maps of all but the first channels, when the stack has dropped the others.
  void keep(int channels);

 private:
  const Plan& plan_;
  const Stack& stack_;
  int lowest_;
  std::vector<GridPtr> grids_;
  std::vector<std::vector<Pixels>> held_;  // by band and channel
};

/// One field of an estimate: a map from the domains without bands, and modes from the others.
struct Combination {
  Map map;
  Modes modes;
  Vector finest;  ///< the weights for whatever lies beyond the last band

  Map take_map(const Stack& stack);
  Modes take_modes(const Stack& stack);
};

/// Where each region's weights are applied and fitted, on the stack's grid.
struct Regions {
  Map labels;
  Map fits;  ///< bit fields; empty to fit where they are applied

  int size() const { return static_cast<int>(array(MapView(labels)).maxCoeff()) + 1; }
};

/// Applies weights to the stack of `maps`. It fits nothing, and is exactly linear in the stack.
Combination combine(const Plan& plan, const std::vector<BandWeights>& weights,
                    const Regions& regions, BandCache& maps);

/// Applies a column of weights for each multipole. They may be for the first channels only.
Modes combine_multipoles(const Stack& stack, const Matrix& weights);

/// Applies weights (a column for each of the multipoles `ell`) that change smoothly in between, so
/// that bright places do not ring across a large map as they do through top hats.
Modes combine_smoothly(const Stack& stack, const Vector& ell, const Matrix& weights);

/// Applies one set of weights (a column) for each top-hat band, or one for all, to a stack's modes.
/// They may be for the first channels only.
Modes combine_bands(const Stack& stack, const Bands& bands, const Matrix& weights);

}  // namespace skysift
