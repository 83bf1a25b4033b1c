#include "skysift/sky/purify.h"

namespace skysift {

void purify(const Stack& stack, Modes& b) {
  constexpr int kIterations = 40;
  const Grid& grid = *stack.grid;
  const Basis& basis = *stack.basis;
  const Window all = all_pass(basis.lmax);
  const Modes no_e(b.size());
  const auto dot = [](MapView x, MapView y) {
    return (array(x).cast<double>() * array(y).cast<double>()).sum();
  };
  // The B modes of the part of a B-only sky that falls in the holes.
  const auto through_holes = [&](MapView modes) {
    std::vector<Map> stokes = grid.synthesise({no_e, modes}, basis, all);
    for (Map& map : stokes) array(map) *= 1 - array(stack.observed);
    return std::move(grid.analyse(views(stokes), basis, all)[1]);
  };
  Modes direction(b.size());
  double previous = 0;
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    const Modes descent = through_holes(b);
    const double slope = dot(descent, b);
    if (!(slope > 0)) return;
    array(direction) = array(descent) + static_cast<float>(previous > 0 ? slope / previous : 0) * array(direction);
    array(b) -= static_cast<float>(dot(direction, b) / dot(direction, direction)) * array(direction);
    previous = slope;
  }
}

}  // namespace skysift
