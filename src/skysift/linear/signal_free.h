#pragma once

#include "skysift/linear/plan.h"
#include "skysift/sky/stack.h"

namespace skysift {

/// Combinations of a sky's channels in which the signal cancels. That is checked when they are
/// made; whatever is computed from them alone cannot remove any signal.
class SignalFree {
 public:
  /// `stokes` holds the channels' Q, their U and their T, or fewer of these.
  SignalFree(const Stack& stack, const Split& split,
             const std::vector<std::vector<Pixels>>& stokes = {});

  /// The same from each top-hat band's own combinations (channels x maps), or one set for all.
  SignalFree(const Stack& stack, const Bands& bands, std::vector<Matrix> free,
             const std::vector<std::vector<Pixels>>& stokes);

  int size() const { return static_cast<int>(free_[0].cols()); }
  const Grid& grid() const { return *stack_->grid; }
  const Basis& basis() const { return *stack_->basis; }
  int stokes_parts() const { return count(stokes_); }

  /// The maps `mixing * d`, filtered by `window`, where d are the signal-free maps. The mixing is
  /// done in double precision, since the faintest combination carries the information.
  std::vector<Map> maps(const Matrix& mixing, const Window& window) const;

  /// The same for Q (`part` 0), U (1) or T (2), each filtered as if it were scalar.
  std::vector<Map> stokes_maps(int part, const Matrix& mixing, const Window& window) const;

 private:
  std::vector<Map> filtered(const std::vector<Modes>& channels, const Matrix& mixing,
                            const Window& window) const;

  const Stack* stack_;
  Bands bands_;
  std::vector<Matrix> free_;
  std::vector<std::vector<Modes>> stokes_;
};

}  // namespace skysift
