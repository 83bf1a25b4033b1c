#pragma once

#include "skysift/sky/sky.h"

namespace skysift {

/// An estimate set against the truth, on one patch or sky.
struct Comparison {
  double error = 0;  ///< rms of estimate - truth, less its monopole (and dipole on the sphere)
  double slope = 0;  ///< of the estimate against the truth, pixel by pixel

  /// By band: the edges in ell, and the mean C_ell of the truth, of the estimate, of their product
  /// and of their difference.
  std::vector<double> edges;
  Vector truth;
  Vector estimate;
  Vector cross;
  Vector residual;
};

/// Compares where both maps have values and `mask` (which may be empty) is above a half.
Comparison compare(const Grid& grid, MapView estimate, MapView truth, MapView mask = {});

/// Scores over patches, as JSON. `baseline` holds the plain ILC's comparisons, or none.
Json summarise(const std::vector<Comparison>& patches, const std::vector<Comparison>& baseline);

/// The same scores as a table to read.
std::string format_scores(const Json& scores);

}  // namespace skysift
