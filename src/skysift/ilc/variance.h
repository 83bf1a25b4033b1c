#pragma once

#include "skysift/ilc/splits.h"

namespace skysift {

/// The variance of the splits' mean, from their scatter about it. Painted holes hold no noise of
/// their own, and take the variance around them. Hits give the detail that smoothing would lose.
Map variance_of(const std::vector<MapView>& splits, const Applied& whole);

}  // namespace skysift
