#include "skysift/learn/recipes/recipe.h"

#include "skysift/learn/recipes/survey_recipe.h"
#include "skysift/learn/recipes/unet_recipes.h"

namespace skysift {

Modes RecipeSteps::target(const Model& /*model*/, const Known& known,
                          const Calibration& calibration) const {
  return combine_bands(known.foregrounds, known.tile.plan.windows, calibration.weights);
}

const RecipeSteps& recipe_of(const Model& model) {
  static const PatchRecipe kPatch;
  static const SurveyRecipe kSurvey;
  static const PaperRecipe kPaper;
  static const DirectRecipe kDirect;
  if (model.recipe == Recipe::kPaper) return kPaper;
  if (model.recipe == Recipe::kDirect) return kDirect;
  if (model.follows_ilc()) return kSurvey;
  return kPatch;
}

}  // namespace skysift
