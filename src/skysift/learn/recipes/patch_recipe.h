#pragma once

#include "skysift/learn/recipes/recipe.h"

namespace skysift {

/// The default recipe for patches, and for skies without noise. There the truth of the training set
/// says more about the weights than the data do. So the network starts from a learnt prior, and
/// makes a whole estimate, which the guard judges.
class PatchRecipe : public RecipeSteps {
 public:
  Regimen regimen(const Model& model) const override;
  void summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const override;
  Calibration calibrate(const Model& model, const Tile& tile, const Vector& weights) const final;
  NetworkInput input(const Model& model, const Tile& tile,
                     const Calibration& calibration) const final;
  void complete(Map& prediction, const Model& model, const Tile& tile,
                const Calibration& calibration, bool tiled) const override;
  bool guarded() const final { return true; }
  void offer(PreparedSky& sky, const Model& model, const Map& correction,
             bool tiled) const override;

 protected:
  /// A calibration whose context is not yet standardised.
  virtual Calibration describe(const Model& model, const Tile& tile,
                               const std::vector<Sample>& samples) const;

  /// Puts another sky's foregrounds behind each, as training will in polarization.
  static void add_layers(std::vector<Seen>& seen);

  /// The weights (channels x bands) that leave the least of these true foregrounds.
  static Matrix best_weights(Plan plan, const std::vector<Sample>& foregrounds);

  /// Learns the prior on the weights from each patch's best, and returns those.
  static std::vector<Matrix> learn_weights(Model& model, const Tile& tile,
                                           const std::vector<Seen>& seen);

  /// The signal-free maps that are usually independent, the brightest first.
  static Matrix principal_axes(const Tile& tile, const std::vector<Seen>& seen);

  /// Learns the usual whitening, context and size of the target. `target(calibration)` gives the
  /// weights that make a patch's target of its foregrounds.
  void learn_scales(Model& model, const Tile& tile, const std::vector<Seen>& seen,
                    const std::function<Matrix(const Calibration&)>& target) const;
};

}  // namespace skysift
