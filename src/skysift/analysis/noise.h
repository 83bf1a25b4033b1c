#pragma once

#include "skysift/simulate/random.h"
#include "skysift/sky/sky.h"

namespace skysift {

/// Refuses a sky whose noise is not known: `depth` must have a white level in uK_CMB arcmin for
/// each channel but the templates, or be empty where those all have splits.
void require_noise(const Sky& sky, const std::vector<double>& depth);

/// A draw of white noise on a channel's pixels, in its unit. Where the channel or the sky has hits,
/// the noise follows them, and has this level where they are at their mean.
Map white_noise(const Channel& channel, const Sky& sky, double uk_arcmin, Random& random);

/// Gaussian noise like one draw of it: a field with its spectra, and its correlations between the
/// channels that share pixels, times an rms that follows its depth over the sky.
class NoiseModel {
 public:
  /// `sky` holds the draw, with NaN where it does not count.
  NoiseModel(const Sky& sky, Field field, int lmax);

  /// Another draw for each channel.
  std::vector<Stokes> draw(const Random& random) const;

 private:
  /// Channels on one grid.
  struct Group {
    std::vector<int> channels;
    GridPtr own;
    GridPtr grid;  // with a margin
    BasisPtr basis;
    std::vector<int> band;                   // of each multipole
    std::vector<std::vector<Matrix>> roots;  // of the covariance, by field and band
    std::vector<Map> rms;                    // of each channel, on its own grid
  };

  void fit(Group& group, const Sky& sky, int lmax) const;

  Field field_;
  int channels_;
  std::vector<Group> groups_;
};

}  // namespace skysift
