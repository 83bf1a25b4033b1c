#pragma once

#include "skysift/linear/solution.h"
#include "skysift/sky/estimate.h"

namespace skysift {

struct Separation {
  Estimate estimate;
  Solution solution;
};

/// Fits an internal linear combination to a sky, and applies it.
/// The estimate has its mask, and its splits if the channels have them.
/// With `simulation`, the covariances come from that sky instead.
Separation ilc(Sky sky, const IlcOptions& options, const Sky* simulation = nullptr);

/// One separation for each list of deprojections, in place of the options' own: what `ilc` would
/// give for each, at much less cost, since they share the channels' transforms. No list may be
/// empty, for an ILC that nulls nothing prepares its sky in another way.
std::vector<Separation> ilc_scan(Sky sky, IlcOptions options,
                                 const std::vector<std::vector<Deprojection>>& scan);

/// A solution that is ready to be applied to sky after sky: splits, simulations, injected signals.
class Replay {
 public:
  explicit Replay(Solution solution) : solution_(std::move(solution)) {}

  const Solution& solution() const { return solution_; }

  /// Refuses a sky that the solution does not suit. Several threads may call it at once.
  Estimate apply(Sky sky) const;

 private:
  Solution solution_;
};

/// Applies a solution to one other sky.
Estimate replay(Sky sky, Solution solution);

}  // namespace skysift
