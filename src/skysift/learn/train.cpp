#include "skysift/learn/train.h"

#include "skysift/core/memory.h"
#include "skysift/learn/reach.h"
#include "skysift/learn/recipes/recipe.h"
#include "skysift/learn/run.h"
#include "skysift/learn/survey.h"
#include "skysift/learn/tensors.h"
#include "skysift/linear/solution.h"

namespace skysift {
namespace {

constexpr Index kSurveyed = 1024;
constexpr double kSurveyShare = 0.06;  // of a time budget

Model new_model(const PatchSet& set, const IlcOptions& signal, const TrainOptions& options,
                const Budget& budget) {
  const Sky sky = set.patch(0).sky;
  const Grid& grid = *sky.finest().grid;
  Model model;
  model.recipe = options.recipe;
  model.reach = options.reach;
  model.faded = model.follows_ilc() && may_fade(signal);
  model.options = signal;
  model.instrument = describe_instrument(sky);
  model.tile_side = std::max(count(grid.rings()), grid.rings()[0].count);
  model.tile_pixel_arcmin = grid.pixel_size() / kArcmin;
  if (set.size() < 2 * team::size() || std::min(count(grid.rings()), grid.rings()[0].count) < 16) {
    refuse("training needs at least {} patches, of at least 16 pixels a side", 2 * team::size());
  }
  if (signal.field == Field::kQU ||
      !std::ranges::all_of(signal.deproject, &Deprojection::complete) ||
      (options.recipe == Recipe::kDirect && !signal.deproject.empty())) {
    refuse(
        "a network takes one of the fields T, E and B, and deprojects in full or (if direct) not "
        "at all");
  }
  survey(model, set, [&](Index read) {
    if (!budget.timed()) return read < std::min(kSurveyed, 64 + Index{options.steps});
    return read < kSurveyed && budget.seconds() < 1 + kSurveyShare * budget.total();
  });
  return model;
}

/// Tells models apart, so that saved weights can be matched to theirs.
std::string identity(const Model& model) {
  uint64_t hash = 14695981039346656037ULL;  // FNV-1a
  for (const auto& entry : model.tensors) {
    for (const float value : entry.second.values)
      hash = (hash ^ std::bit_cast<uint32_t>(value)) * 1099511628211ULL;
  }
  return std::format("{:016x}", hash ^ std::bit_cast<uint64_t>(model.residual_scale));
}

}  // namespace

Model train(const PatchSet& set, const IlcOptions& signal, const TrainOptions& options,
            const Stopwatch& clock, const Checkpoints& checkpoints) {
  choose_device(options.device);
  const Record* resume = checkpoints.resume;
  const Budget budget(
      options, clock,
      resume == nullptr ? 0 : resume->header.at("position").at("seconds").get<double>());
  Model model =
      resume == nullptr ? new_model(set, signal, options, budget) : Model::from_record(*resume);
  const TrainOptions full = with_recipe_defaults(options, model);
  model.width = full.width;
  model.depth = full.depth;
  model.training["options"] = full.to_json();
  if (recipe_of(model).regimen(model).unet) {
    const double weights = 35 * square<double>(model.width << model.depth);
    const double activations =
        40.0 * model.width * full.batch * square<double>(std::min(full.crop, model.tile_side));
    require_memory(sizeof(float) * (8 * weights + activations), "training a network of this size");
  }
  Model trained = run_training(std::move(model), set, full, budget, checkpoints);
  trained.training["id"] = identity(trained);
  return trained;
}

}  // namespace skysift
