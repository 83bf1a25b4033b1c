#include "skysift/linear/signal_free.h"

#include "skysift/linear/combine.h"

namespace skysift {

SignalFree::SignalFree(const Stack& stack, const Split& split,
                       const std::vector<std::vector<Pixels>>& stokes)
    : SignalFree(stack, {}, {split.free}, stokes) {}

SignalFree::SignalFree(const Stack& stack, const Bands& bands, std::vector<Matrix> free,
                       const std::vector<std::vector<Pixels>>& stokes)
    : stack_(&stack), free_(std::move(free)), stokes_(stokes.size()) {
  if (free_.size() > 1) bands_ = bands;
  if (!bands_.empty() && !stokes.empty())
    refuse("Q and U take the same combinations in every band");
  for (const Matrix& maps : free_) {
    const Vector leak = (maps.transpose() * stack.response).cwiseAbs();
    if ((leak.array() <= 1e-9 * stack.response.norm() * maps.colwise().norm().transpose().array())
            .all())
      continue;
    refuse(
        "the maps that were to be signal-free respond to the signal; are the bandpasses those of "
        "the model?");
  }
  for (size_t part = 0; part < stokes.size(); ++part) {
    for (const Pixels& plane : stokes[part])
      stokes_[part].push_back(grid().to_modes(plane.values, *stack.basis));
  }
}

std::vector<Map> SignalFree::filtered(const std::vector<Modes>& channels, const Matrix& mixing,
                                      const Window& window) const {
  std::vector<Map> result;
  for (const auto& row : mixing.rowwise()) {
    Matrix weights(free_[0].rows(), count(free_));
    for (int j = 0; j < count(free_); ++j) weights.col(j) = free_[j] * row.transpose();
    const Modes modes = bands_.empty() ? weighted_sum(views(channels), weights.col(0))
                                       : combine_bands(*stack_, bands_, weights);
    result.push_back(grid().to_map(modes, basis(), window));
  }
  return result;
}

std::vector<Map> SignalFree::maps(const Matrix& mixing, const Window& window) const {
  return filtered(stack_->modes, mixing, window);
}

std::vector<Map> SignalFree::stokes_maps(int part, const Matrix& mixing,
                                         const Window& window) const {
  return filtered(stokes_.at(part), mixing, window);
}

}  // namespace skysift
