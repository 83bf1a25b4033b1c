#pragma once

#include "skysift/ilc/options.h"
#include "skysift/ilc/split.h"

namespace skysift {

/// The weights that suit a sky ruled by Galactic foregrounds, from theory alone: those that
/// minimise dust and synchrotron, with spectra that vary, over a broad range of their indices,
/// temperatures and levels. Like any prior in the mixture, it counts only where the data agree.
WeightPrior galactic_prior(const std::vector<double>& ghz, const Split& split);

}  // namespace skysift
