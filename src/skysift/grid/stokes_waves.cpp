#include "skysift/grid/stokes_waves.h"

#include "skysift/grid/fourier.h"
#include "skysift/physics/polarization.h"

namespace skysift {

void turn_waves(const FlatGrid& grid, std::span<std::complex<float>> first,
                std::span<std::complex<float>> second, int sense) {
  const int rows = grid.rows();
  const int columns = grid.columns();
  const double aspect = columns * grid.rings()[0].dx / (rows * grid.row_spacing());
  const int cosine_sign = grid.axes() == StokesAxes::kArray ? 1 : -1;
  const int sine_sign = grid.axes() == StokesAxes::kMirroredSky ? -sense : sense;
  // The mean and the waves at the Nyquist edges have no direction, and stay as they are.
  for (int y = 0; y < rows; ++y) {
    if (2 * y == rows) continue;
    const double ky = frequency(y, rows) * aspect;
    for (int x = y == 0 ? 1 : 0; 2 * x < columns; ++x) {
      const auto [cosine, sine] = WaveTurn<double>::of_wave(ky, x);
      const WaveTurn<float> turn{static_cast<float>(cosine_sign * cosine),
                                 static_cast<float>(sine_sign * sine)};
      const Index i = static_cast<Index>(y) * (columns / 2 + 1) + x;
      const std::complex<float> q = first[i];
      first[i] = turn.e(q, second[i]);
      second[i] = turn.b(q, second[i]);
    }
  }
}

}  // namespace skysift
