#pragma once

#include "skysift/sky/sky.h"

namespace skysift {

/// How channels are to be brought together.
struct StackOptions {
  Field field = Field::kT;
  Vector response;  ///< of the signal, which must come out the same in every channel

  /// A channel is trusted where the output's beam amplifies it by no more than this.
  double max_gain = 100;

  /// Answer wherever any channel has data, rather than only where all have.
  bool partial_coverage = false;

  /// Whether harmonic modes are wanted even where the pixels would do.
  bool need_modes = true;
};

/// One channel on the working grid, without holes, still at its own beam and in its own unit.
struct Gathered {
  std::vector<Pixels> planes;  ///< T, or Q and U; none where only `modes` were needed
  std::vector<Modes> modes;
  Window beam;  ///< with the transfer function, and the pixel window where grids differ
};

/// Channels on one grid, in one frame.
struct Gathering {
  GridPtr grid;  ///< the output's, with any margin
  BasisPtr basis;
  Window beam;  ///< of the output, with the pixel window where grids differ
  std::vector<Gathered> channels;
  Map observed;  ///< 1 where there can be an answer, 0 elsewhere; empty if everywhere
};

/// Resamples, rotates and inpaints. Whatever stands in for missing data holds the same signal in
/// every channel, so that differences between channels stay free of it.
Gathering gather(const Sky& sky, const StackOptions& options, int lmax);

/// A mask or labels on a grid in a frame. With `average`, larger pixels take the mean.
Map place(const Layer& layer, const Grid& grid, Frame frame, float outside, bool average);

/// The frame of a sky's output.
Frame output_frame(const Sky& sky);

/// Whether every channel has the output's pixels, so that the pixel window is left alone.
bool shares_pixels(const Sky& sky);

/// The modes of maps, refined once if the grid is near its limit.
std::vector<Modes> analyse_well(const Grid& grid, const std::vector<Pixels>& planes,
                                const Basis& basis);

}  // namespace skysift
