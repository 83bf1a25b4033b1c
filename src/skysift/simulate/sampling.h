#pragma once

#include "skysift/sky/patch_set.h"

namespace skysift {

/// The channels' covariance in one ring of multipoles, in each of several tiles of a sky.
struct RingPower {
  double ell = 0;
  double modes = 0;  ///< in one tile
  Vector beams;      ///< each channel's at `ell`, with its pixel window and transfer function
  std::vector<Matrix> tiles;  ///< C_ell in uK_CMB^2 sr; in polarization, the mean of E and B
  Vector noise = {};  ///< each channel's N_ell in a typical tile, from its splits; 0 without them
};

/// Measures square tiles that are scattered inside a sky's mask. The time that it takes does not
/// depend on the size of the maps.
std::vector<RingPower> sample_power(const Sky& sky, bool polarized, int size, double pixel_arcmin);

/// The same for some of a set's patches, in their Q and U if `polarized`, and below `lmax` unless
/// that is 0.
std::vector<RingPower> sample_power(const PatchSet& set, bool polarized, int lmax);

/// The multipole above which a set's maps were filtered to nothing, or 0.
int find_band_limit(const PatchSet& set);

}  // namespace skysift
