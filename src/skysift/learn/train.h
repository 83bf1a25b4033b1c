#pragma once

#include <functional>

#include "skysift/core/log.h"
#include "skysift/learn/model.h"
#include "skysift/sky/patch_set.h"

namespace skysift {

struct TrainOptions {
  Recipe recipe = Recipe::kDefault;
  double minutes = 10;  ///< of wall-clock time, unless there are `steps`
  int steps = -1;
  int seed = 0;
  std::string device = "auto";
  std::string precision = "auto";  ///< or "float32", "bfloat16"

  /// 0 takes the recipe's own.
  int width = 0;
  int depth = 0;
  int batch = 0;
  int crop = 0;

  double checkpoint_seconds = 30;

  /// How much more the loss counts errors on scales above 4 pixels, and again above 16.
  double large_scale_weight = 0;

  /// Model::reach, which whoever cuts a noisy survey into tiles sets. It is no option of the
  /// user's.
  std::vector<double> reach = {};

  Json to_json() const;
  static TrainOptions from_json(const Json& json);
};

/// Fills in the sizes that were left to the recipe.
TrainOptions with_recipe_defaults(TrainOptions options, const Model& model);

/// How a run outlives its process.
struct Checkpoints {
  const Record* resume = nullptr;
  std::function<void(const Record&)> save;
};

/// Trains a model on patches with known signal. `signal` gives the target, field and
/// deprojections. The time budget counts from the start of `clock`.
Model train(const PatchSet& set, const IlcOptions& signal, const TrainOptions& options,
            const Stopwatch& clock = {}, const Checkpoints& checkpoints = {});

}  // namespace skysift
