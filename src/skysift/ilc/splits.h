#pragma once

#include <functional>

#include "skysift/linear/prepared_sky.h"

namespace skysift {

/// An estimate, with the channels that it was made of if its splits will need those.
struct Applied {
  Estimate estimate;
  Map unpainted;  ///< 0 in painted holes; may be empty
  Map hits;       ///< may be empty
  std::optional<Stack> stack;
  std::vector<std::optional<Bandpass>> bandpasses;  ///< of the stack's channels
  std::vector<Modes> e_modes = {};                  ///< of the same channels, if the stack is of B
};

/// What is kept of a sky's splits while its whole maps are separated. Since a frozen solution is
/// linear, that is only each split's difference from the whole map; and where those sum to zero,
/// the last is left out.
class Splits {
 public:
  enum class Method { kLinear, kNonlinear };

  /// There are none unless every channel but the templates has the same number.
  Splits(const Sky& sky, Field field, Method method = Method::kLinear);

  bool empty() const { return skies_.empty(); }

  /// Whether there is only one difference, which is then the draw that `from_splits` makes.
  bool only_noise() const { return method_ == Method::kLinear && skies_.size() == 1; }

  /// Gives an estimate its mask, and keeps what `add_to` needs, so that `prepared` can go.
  Applied applied(Estimate estimate, const PreparedSky& prepared) const;

  /// Adds the splits and all that follows from them. `apply` runs the frozen solution on a sky.
  /// It gives up the maps as it goes, so it can be called only once.
  Estimate add_to(Applied whole, const std::function<Applied(Sky)>& apply);

  /// The same in two steps: hands over each sky, and takes what the solution made of them.
  void visit(const std::function<void(Sky)>& work);
  Estimate add_to(Applied whole, std::vector<Applied> parts) const;

 private:
  Method method_;
  int count_ = 0;
  std::vector<Sky> skies_;  // differences; or for a method that is not linear, the splits
};

/// The sky's mask on an estimate's grid, as `Estimate::mask` has it.
Map mask_of(const Estimate& estimate, const Sky& sky);

/// How to combine `count` splits into a draw of the noise in their mean.
Vector noise_weights(int count);

/// The sky whose maps are the mean of its splits, or with `noise` a draw of that mean's noise. A
/// channel without splits has none.
Sky from_splits(Sky sky, Field field, bool noise);

}  // namespace skysift
