#pragma once

#include "skysift/learn/tile.h"

namespace skysift {

/// The network sees each signal-free map in this many bands of scale, the finest first.
inline constexpr int kScales = 3;

/// The window of one of those bands. The next three are for Q and U.
Window scale_window(int scale, const Grid& grid);

/// All that is fitted to one tile before the network runs. Saved weights freeze it.
struct Calibration {
  Matrix weights;    ///< channels x bands: the linear estimate, whose residual is to be predicted
  Matrix whitening;  ///< a square block for each of the network's bands
  Vector context;    ///< numbers that describe the tile as a whole
  double unit = 1;   ///< of the network's output

  Vector flatten() const;
  static Calibration unflatten(const Vector& numbers, const Model& model);
};

/// Fits the whitening and the unit to a tile's covariances, and describes them in the context,
/// which is not yet standardised.
Calibration calibrate_maps(const Model& model, const Tile& tile,
                           const std::vector<Sample>& samples);

/// The covariances of the signal-free maps in the network's bands, side by side.
Matrix scale_covariances(const Model& model, const Tile& tile, const std::vector<Sample>& samples);

/// For each square block of `covariances`, the matrix that whitens it.
Matrix whiten_blocks(const Matrix& covariances);

}  // namespace skysift
