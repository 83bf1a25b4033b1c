#pragma once

#include "skysift/ilc/moments.h"
#include "skysift/ilc/solution.h"

namespace skysift {

/// The size of the cells that a band's moments are summed in.
double cell_side(const Plan& plan, int band, const Stack& stack);

/// The number of a band's modes in a steradian.
double modes_per_area(const Plan& plan, int band, const Stack& stack);

/// Weights for every top-hat band. By default, each wedge of modes gets weights fitted to the
/// other wedges, so that they cannot correlate with its signal.
std::vector<BandWeights> fit_wedges(const Plan& plan, const std::vector<Moments>& moments);

/// Weights for one band over the cells of the sky. By default, each cell gets weights fitted
/// without the data in and around it. `moments` holds that band and any others seen so far.
BandWeights fit_cells(const Plan& plan, int band, const std::vector<Moments>& moments);

}  // namespace skysift
