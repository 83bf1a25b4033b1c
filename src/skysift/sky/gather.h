#pragma once

#include "skysift/sky/preparation.h"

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

  /// Holds the choice of donors, or receives it. Without one, that choice is not kept.
  Preparation* preparation = nullptr;

  Steps steps() const { return preparation != nullptr ? preparation->steps : Steps(); }
};

/// One channel on the working grid, without holes, still at its own beam and in its own unit.
struct Gathered {
  std::vector<Pixels> planes;  ///< T, or Q and U; none where only `modes` were needed
  std::vector<Modes> modes;
  Flags covered;  ///< where it has data or there is no answer; empty if everywhere
  Window beam;    ///< with the transfer function, and the pixel window where grids differ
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
/// every channel, so that differences between channels stay free of it. The sky gives up its maps.
Gathering gather(Sky& sky, const StackOptions& options, int lmax);

/// A mask or labels on a grid in a frame. With `average`, larger pixels take the mean.
Map place(const Layer& layer, const Grid& grid, Frame frame, float outside, bool average);

/// A mask that is 1 where pixels are flagged.
Layer layer_of(const Flags& flags, GridPtr grid, Frame frame);

/// The frame of a sky's output.
Frame output_frame(const Sky& sky);

/// Whether a channel has the output's pixels and frame.
bool native(const Channel& channel, const Sky& sky);

/// Whether every channel has the output's pixels and pixel window, which is then left alone.
bool shares_pixels(const Sky& sky);

/// Whether the modes stop well short of the grid's limit.
bool one_pass_will_do(const Grid& grid, const Basis& basis);

/// The modes of maps, refined once unless one pass will do.
std::vector<Modes> analyse_well(const Grid& grid, Spin spin, const std::vector<MapView>& maps,
                                const Basis& basis);

}  // namespace skysift
