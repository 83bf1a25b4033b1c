#pragma once

#include "skysift/linear/solution.h"

namespace skysift {

/// Each channel's weight in one band, on the output's pixels; of B, where there are two fields.
/// The regions of that domain count as one band. Empty if the weights are the same everywhere.
std::vector<Map> weight_maps(const Solution& solution, int band, const Grid& output);

}  // namespace skysift
