#pragma once

#include "skysift/sky/sky.h"

namespace skysift {

/// Treats a small CAR image as flat: its spherical harmonics would number as many as the whole
/// sky's. Small means under 30 degrees wide, with pixels whose widths are within 4% of each other.
void flatten_small_car(Sky& sky);

/// Puts a sky's T maps on a plane if its output is a CAR strip, whose pixels' widths are within 2%
/// of each other. The cost then follows the strip's area, where spherical harmonics would number as
/// many as the whole sky's. Channels with other pixels or frames are interpolated.
/// They lose their finest scales, so at least `constraints` channels must have the strip's own.
void unroll_strip(Sky& sky, int constraints);

/// The plane that a strip unrolls to: as many pixels, with the strip's mean area.
GridPtr plane_of_strip(const Grid& strip);

}  // namespace skysift
