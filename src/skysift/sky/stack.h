#pragma once

#include "skysift/core/parallel.h"
#include "skysift/sky/gather.h"

namespace skysift {

/// One scalar field (T, E or B) of every channel, on one grid and at the output's beam, such that
/// channel i is `response[i]` times the signal, plus foregrounds and noise, at every multipole.
struct Stack {
  GridPtr grid;  ///< the output's, with any margin
  BasisPtr basis;
  Vector response;
  Window beam;  ///< what the signal has been smoothed by, less the pixel window

  /// Each channel in uK_CMB. None if they were not asked for and `pixels` are there.
  std::vector<Modes> modes;

  /// How much of each channel is its own, at each multipole; empty for all of it. Where its beam
  /// ends, a channel fades into a copy of the sharper ones, instead of blowing up.
  std::vector<Window> own;

  /// How much matching the beams has amplified each channel; empty where `own` is.
  std::vector<Window> amplification;

  /// For each channel, where it has data of its own or there is no answer; empty if everywhere.
  std::vector<Flags> covered;

  /// Where the channels came with the output's beam and pixels: those maps, and the factors that
  /// take them to uK_CMB. The signal can then reach the output without any transform.
  std::vector<Pixels> pixels;
  Vector to_uk;

  /// Otherwise, where the modes reach the grid's limit and so alias: the maps of those channels
  /// that did come so. Only `to_map` uses them.
  std::vector<Pixels> matched;

  Map observed;  ///< 1 where there is an answer; empty if everywhere
  Map weight;    ///< of each pixel in the fit; empty if all are 1

  /// Whether these are B modes that E has leaked into at the edges, which `to_map` then removes.
  bool leaky = false;

  int size() const { return count(response); }

  /// Appends a channel that was made from the others. Its map may be left out.
  void add(Modes channel, double signal_response, Pixels map = {});

  /// Drops all but the first `channels`.
  void keep(int channels);

  /// Takes a signal's modes out of every channel. The pixels go, since they would still hold it.
  void subtract_signal(MapView signal);

  /// Each channel as a map: its pixels and their factor to uK_CMB.
  std::vector<std::pair<Pixels, double>> channel_maps() const;

  /// The sum of the channels' modes with these weights.
  Modes combine(const Vector& weights) const;

  /// The same with weights that differ from mode to mode: `weights(k)` points to those of mode k,
  /// for the first `channels`.
  template <class Weights>
  Modes combine(Index channels, Weights weights) const {
    Modes sum(basis->size());
    parallel_blocks(basis->size(), [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) {
        if (basis->ell[k] > basis->lmax) continue;
        const double* weight = weights(k);
        double value = 0;
        for (Index i = 0; i < channels; ++i) value += weight[i] * modes[i][k];
        sum[k] = static_cast<float>(value);
      }
    });
    return sum;
  }

  /// The map of a combination of the channels. What the modes miss of the pixels (scales beyond
  /// lmax, errors of quadrature) is added with the weights `finest`.
  Map to_map(Modes combination, const Vector& finest = {}) const;
};

/// Whether the channels can be combined pixel by pixel, as they are.
bool ready_as_pixels(const Sky& sky, Field field);

/// The stack of T, or those of E and B. The sky must have its beam set.
std::vector<Stack> make_stacks(Sky sky, const StackOptions& options);

/// A common beam that suits the channels: the widest, or else the median.
Beam default_beam(const Sky& sky, bool widest);

/// The sum of maps with these weights, in double precision.
Map weighted_sum(const std::vector<MapView>& maps, const Vector& weights);

}  // namespace skysift
