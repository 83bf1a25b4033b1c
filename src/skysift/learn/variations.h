#pragma once

#include <random>

#include "skysift/learn/model.h"
#include "skysift/sky/patch_set.h"

namespace skysift {

/// The first patches of a set, over and over, each time with its foregrounds' spectra tilted and
/// their brightness changed. The default recipe thereby learns a wider range of skies than it was
/// given, and cannot learn any one patch by heart. Some polarized spectra are also bent, even in a
/// set that never repeats. The other recipes get the patches as they are.
class Variations : public PatchSet {
 public:
  Variations(const PatchSet& set, Index originals, const Model& model);

  Index size() const override;
  Patch patch(Index index) const override;

 private:
  const PatchSet& set_;
  Index originals_;
  Spectrum target_;
  bool varied_;
  bool polarized_;
};

/// Polarized skies are also put one behind another, as layers of dust along the line of sight,
/// which a training set may lack. Draws the angle whose tangent is the second's rms over the
/// first's; 0 for no second.
double draw_layer_angle(std::mt19937_64& random);

}  // namespace skysift
