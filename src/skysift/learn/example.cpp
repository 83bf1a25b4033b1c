#include "skysift/learn/example.h"

#include "skysift/grid/binning.h"
#include "skysift/learn/recipes/recipe.h"

namespace skysift {

Known take_apart(const Model& model, const Patch& patch) {
  patch.sky.check(Field::kT);
  const Map& truth = patch.true_map(model.options.target);
  Known known{Tile(patch.sky, model), {}, {}};
  Stack& stack = known.tile.stack;
  if (!stack.observed.empty() || !array(truth).allFinite()) refuse("a training patch holds NaN");
  for (const std::vector<Pixels>& part : known.tile.stokes) {
    if (std::ranges::any_of(part, [](const Pixels& plane) { return has_holes(plane.values); }))
      refuse("a training patch's q, u or t holds NaN");
  }
  Modes signal = stack.grid->to_modes(truth, *stack.basis);
  stack.subtract_signal(signal);
  known.foregrounds = stack;
  for (int y = 0; y < stack.basis->rows; ++y) {
    for (int x = 1 - y % 2; x < stack.basis->columns; x += 2)
      signal[Index{y} * stack.basis->columns + x] *= -1;
  }
  known.signal = signal;
  array(signal) *= -1;
  stack.subtract_signal(signal);
  return known;
}

Example make_example(const Model& model, const Patch& patch) {
  const Known known = take_apart(model, patch);
  const Tile& tile = known.tile;
  const RecipeSteps& recipe = recipe_of(model);
  const Calibration calibration = recipe.calibrate(model, tile, {});
  Modes residual = recipe.target(model, known, calibration);
  residual[0] = 0;
  array(residual) /= static_cast<float>(calibration.unit);
  Map hidden = patch.hidden;
  hidden.resize(tile.stack.grid->size());
  array(hidden) -= array(hidden).mean();
  array(hidden) /= std::sqrt(array(hidden).square().mean()) + 1e-20F;
  return {recipe.input(model, tile, calibration),
          tile.stack.grid->to_map(residual, *tile.stack.basis), std::move(hidden)};
}

}  // namespace skysift
