#include "skysift/learn/survey.h"

#include "skysift/core/parallel.h"
#include "skysift/ilc/checks.h"
#include "skysift/learn/recipes/recipe.h"
#include "skysift/learn/variations.h"

namespace skysift {

void survey(Model& model, const PatchSet& set, const std::function<bool(Index)>& more) {
  constexpr Index kRound = 16;
  const Patch first = set.patch(0);
  const Field field = scalar_field(first.sky, model.options.field);
  if (field != Field::kT) model.options.field = field;
  const Tile tile = take_apart(model, first).tile;
  check_fittable(first.sky, Field::kT);
  if (tile.plan.split(0).free.cols() == 0)
    refuse("the constraints leave no signal-free map for a network to see");
  const bool unet = recipe_of(model).regimen(model).unet;
  model.polarized = field != Field::kT && !unet;
  model.temperature = model.polarized && !first.sky.channels[0].maps.temperature.empty();
  model.hits = first.sky.hits && !unet;
  model.edges = tile.plan.choice.edges;

  const Variations varied(set, set.size(), model);
  std::vector<Seen> seen;
  while (count(seen) < set.size() && (seen.empty() || more(count(seen)))) {
    const Index start = count(seen);
    seen.resize(std::min(set.size(), start + kRound));
    parallel_for(count(seen) - start, [&](Index k) {
      within(std::format("patch {}", start + k), [&] {
        const Known known = take_apart(model, varied.patch(start + k));
        seen[start + k] = {known.tile.samples(),
                           band_samples(known.foregrounds, tile.plan.windows)};
      });
    });
  }
  if (std::ranges::all_of(seen, [](const Seen& one) {
        return one.data[0].covariance == one.foregrounds[0].covariance;
      }))
    refuse("the true '{}' maps hold no signal", model.options.target.name());
  recipe_of(model).summarise(model, tile, std::move(seen));
}

}  // namespace skysift
