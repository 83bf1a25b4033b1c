#pragma once

#include <complex>

#include "skysift/grid/flat.h"

namespace skysift {

/// Turns the Fourier transforms of Q and U into those of E and B for `sense` = 1, and back for -1.
/// Each is laid out as a HalfPlane of the grid, and Q and U refer to the grid's axes.
void turn_waves(const FlatGrid& grid, std::span<std::complex<float>> first,
                std::span<std::complex<float>> second, int sense);

}  // namespace skysift
