#include "skysift/sky/purify.h"

namespace skysift {

void purify(const Stack& stack, std::span<Modes> b, int rounds) {
  const Grid& grid = *stack.grid;
  const Basis& basis = *stack.basis;
  const Window all = all_pass(basis.lmax);
  // The E and B modes of the part of each B-only sky that falls in the holes.
  const auto through_holes = [&] {
    std::vector<MapView> modes;
    for (const Modes& one : b) modes.insert(modes.end(), {MapView(), one});
    std::vector<Map> stokes = grid.synthesise(Spin::kTwo, modes, basis, all);
    parallel_for(count(stokes), [&](Index i) { array(stokes[i]) *= 1 - array(stack.observed); });
    return grid.analyse(Spin::kTwo, views(stokes), basis, all);
  };
  // Its eigenvalues lie between 0 and 1, or 2 where the highest modes alias in pairs.
  const float bound = basis.lmax > grid.accurate_lmax() ? 2.2F : 1.1F;
  // Brakhage's nu-method with nu = 1. Unlike those of conjugate gradients, its steps do not depend
  // on the data, so every channel, and any signal in it, passes through the same linear filter.
  std::vector<Modes> steps(b.size(), Modes(basis.size()));
  for (int i = 1; i <= rounds; ++i) {
    const auto k = static_cast<float>(i);
    const float momentum =
        (k - 1) * (2 * k - 3) * (2 * k + 1) / ((k + 1) * (2 * k + 3) * (2 * k - 1));
    const float rate = 4 * k * (2 * k + 1) / ((k + 1) * (2 * k + 3) * bound);
    const std::vector<Modes> leaks = through_holes();
    for (size_t j = 0; j < b.size(); ++j) {
      array(steps[j]) = momentum * array(steps[j]) - rate * array(leaks[2 * j + 1]);
      array(b[j]) += array(steps[j]);
    }
  }
}

}  // namespace skysift
