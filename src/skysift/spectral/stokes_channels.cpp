#include "skysift/spectral/stokes_channels.h"

#include "skysift/grid/binning.h"
#include "skysift/sky/purify.h"

namespace skysift {

int fittable_channels(const PreparedSky& sky) {
  const Plan& plan = sky.plan();
  if (sky.stacks().size() != 2 || !plan.options.deproject.empty() ||
      plan.options.target.name() != "cmb" || !has_bands(plan.options.domain)) {
    return 0;
  }
  int channels = 0;
  for (int i = 0; i < plan.channels; ++i) channels += plan.bandpasses[i] && plan.scale(i, 0) > 0;
  return channels;
}

int fit_lmax(const Stack& stack) {
  // Beyond this, the Galaxy is too faint for its spectrum to matter beside lensing.
  constexpr int kLargest = 256;
  int lmax = std::min(kLargest, stack.basis->lmax);
  while (lmax > 2 && stack.beam[lmax] < 0.02) --lmax;
  return lmax;
}

Space fit_space(const Stack& stack) {
  const int lmax = fit_lmax(stack);
  const GridPtr grid = stack.grid->coarsened(lmax);
  return {grid, grid->basis(lmax)};
}

Fields signal_free_channels(const PreparedSky& sky, const Space& space) {
  const Stack& stack = sky.stack();
  const int n = sky.plan().channels;
  const Matrix weights = Matrix::Identity(n, n) -
                         sky.plan().own_split().reference * stack.response.head(n).transpose();
  std::vector<Modes> modes;
  for (int i = 0; i < n; ++i) {
    for (const Stack& field : sky.stacks()) modes.push_back(field.combine(weights.col(i)));
  }
  const Window kept = all_pass(space.basis->lmax);
  return space.modes(
      Spin::kTwo, as_fields(space.grid->synthesise(Spin::kTwo, views(modes), *stack.basis, kept)));
}

Eigen::ArrayXf laid_on_grid(const Stack& stack, const Map& layer, const Grid& grid) {
  Map whole = layer;
  whole.resize(stack.grid->size(), 1);
  return array(MapView(regrid_mask(*stack.grid, whole, grid, 0)));
}

std::array<std::vector<Modes>, 2> as_stack_modes(const PreparedSky& sky, const Space& space,
                                                 Fields stokes) {
  const Stack& stack = sky.stack();
  stokes.array().colwise() *= laid_on_grid(stack, stack.observed, *space.grid);
  std::vector<Modes> modes = as_columns(
      Space{space.grid, stack.basis}.modes(Spin::kTwo, stokes, all_pass(space.basis->lmax)));
  std::array<std::vector<Modes>, 2> fields;
  for (int i = 0; i < count(modes); ++i) fields.at(i % 2).push_back(std::move(modes[i]));
  if (sky.wanted() == 1 && !stack.observed.empty()) purify(stack, fields[1]);
  return fields;
}

}  // namespace skysift
