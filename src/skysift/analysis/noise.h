#pragma once

#include "skysift/simulate/random.h"
#include "skysift/sky/sky.h"

namespace skysift {

/// A draw of white noise on a channel's pixels, in its unit. Where the channel or the sky has hits,
/// the noise follows them, and has this level where they are at their mean.
Map white_noise(const Channel& channel, const Sky& sky, double uk_arcmin, Random& random);

}  // namespace skysift
