#pragma once

#include "skysift/learn/recipes/recipe.h"

namespace skysift {

/// McCarthy et al. 2024: a U-Net sees each channel less the textbook ILC's estimate of it, and
/// predicts that ILC's residual.
class PaperRecipe : public RecipeSteps {
 public:
  Regimen regimen(const Model& model) const override;
  void summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const override;
  Calibration calibrate(const Model& model, const Tile& tile, const Vector& weights) const override;
  NetworkInput input(const Model& model, const Tile& tile,
                     const Calibration& calibration) const override;
  bool guarded() const override { return false; }
  void correct(Map& estimate, const Map& correction) const override;
};

/// The same U-Net sees the channels, and predicts the signal itself.
class DirectRecipe : public PaperRecipe {
 public:
  void summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const override;
  Calibration calibrate(const Model& model, const Tile& tile, const Vector& weights) const override;
  NetworkInput input(const Model& model, const Tile& tile,
                     const Calibration& calibration) const override;
  Modes target(const Model& model, const Known& known,
               const Calibration& calibration) const override;
  void correct(Map& estimate, const Map& correction) const override;
};

}  // namespace skysift
