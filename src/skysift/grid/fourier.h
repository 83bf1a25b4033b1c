#pragma once

#include <complex>
#include <vector>

#include "skysift/core/types.h"

namespace skysift {

/// A real image's Fourier transform: rows x (columns / 2 + 1), not normalised.
using HalfPlane = std::vector<std::complex<float>>;

HalfPlane fourier(MapView image, int rows, int columns);

/// The inverse of `fourier`.
Map inverse_fourier(HalfPlane plane, int rows, int columns);

/// The orthonormal cosine transform (DCT-II) of an image, and its inverse.
Map cosine_transform(MapView image, int rows, int columns);
Map inverse_cosine_transform(MapView cosines, int rows, int columns);

/// The smallest length from `n` up whose only prime factors are 2, 3 and 5.
int fast_length(int n);

/// The signed frequency of index `i` among `n`, in cycles over the whole length.
inline int frequency(int i, int n) { return 2 * i < n ? i : i - n; }

}  // namespace skysift
