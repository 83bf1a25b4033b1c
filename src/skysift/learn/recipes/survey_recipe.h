#pragma once

#include "skysift/learn/recipes/patch_recipe.h"

namespace skysift {

/// The default recipe for a noisy survey, whose ILC knows the weights better than any one tile or
/// simulation could. The network predicts what good weights leave, and the ILC takes
/// that as one more signal-free map. Its own weights make up whatever is linear in it.
///
/// In temperature what can be predicted comes from compact or patchy foregrounds. So the network
/// sees a matched filter for each of a few, and never the noise of a channel beyond its beam.
class SurveyRecipe : public PatchRecipe {
 public:
  void summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const override;
  Modes target(const Model& model, const Known& known,
               const Calibration& calibration) const override;
  void complete(Map& prediction, const Model& model, const Tile& tile,
                const Calibration& calibration, bool tiled) const override;
  void offer(PreparedSky& sky, const Model& model, const Map& correction,
             bool tiled) const override;

 protected:
  Calibration describe(const Model& model, const Tile& tile,
                       const std::vector<Sample>& samples) const override;
};

}  // namespace skysift
