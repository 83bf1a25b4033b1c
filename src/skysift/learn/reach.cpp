#include "skysift/learn/reach.h"

namespace skysift {

std::vector<double> reach_of(const Sky& sky) {
  // Beyond this, a channel's noise depends on details that the simulation does not share.
  constexpr double kMostAmplified = 5;
  std::vector<double> reach;
  for (const Channel& channel : sky.channels) {
    int ell = 2;
    while (ell < channel.grid->lmax() && (*sky.beam)(ell) < kMostAmplified * channel.beam(ell))
      ++ell;
    reach.push_back(ell);
  }
  return reach;
}

std::optional<Stack> within_reach(const Stack& stack, const std::vector<double>& reach) {
  constexpr double kFade = 0.25;  // its width, as a share of the reach
  if (!stack.pixels.empty() || reach.empty()) return {};
  const double furthest = std::ranges::max(reach);
  int sharpest = 0;
  const auto merit = [&](int i) { return std::pair(reach[i], std::abs(stack.response[i])); };
  for (int i = 1; i < count(reach); ++i) sharpest = merit(i) > merit(sharpest) ? i : sharpest;
  if (std::ranges::min(reach) == furthest || stack.response[sharpest] == 0) return {};
  const Basis& basis = *stack.basis;
  Stack result;
  result.grid = stack.grid;
  result.basis = stack.basis;
  result.response = stack.response;
  result.modes = stack.modes;
  for (int i = 0; i < count(reach); ++i) {
    if (reach[i] == furthest) continue;
    Window kept(basis.lmax + 1);
    Window lent(basis.lmax + 1);
    for (int ell = 0; ell <= basis.lmax; ++ell) {
      kept[ell] = square(std::cos(kPi / 2 * std::clamp((ell / reach[i] - 1) / kFade, 0.0, 1.0)));
      lent[ell] = (1 - kept[ell]) * stack.response[i] / stack.response[sharpest];
    }
    Modes faded(basis.size());
    add_filtered(faded, stack.modes[i], basis, kept);
    add_filtered(faded, stack.modes[sharpest], basis, lent);
    result.modes[i] = std::move(faded);
  }
  return result;
}

}  // namespace skysift
