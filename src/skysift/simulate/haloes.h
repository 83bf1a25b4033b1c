#pragma once

#include "skysift/simulate/population.h"
#include "skysift/simulate/scene.h"

namespace skysift {

/// The thermal SZ effect on one sky.
struct Clusters {
  Modes y;
  Filter spectrum;             ///< the C_ell that y has on average
  std::vector<Index> centres;  ///< the pixels of the haloes that were drawn one by one
};

/// Haloes from a mass function, each with a universal pressure profile.
///
/// Each halo is shared between the two nearest of a few standard sizes, so that a sky costs one
/// transform for each size, however many haloes it has.
class Haloes {
 public:
  explicit Haloes(const Canvas& canvas);

  Clusters draw(const Scene& scene) const;

 private:
  Population population_;
  Eigen::MatrixXf all_;  // the shot noise of each pair of sizes
  Eigen::MatrixXf faint_;
};

}  // namespace skysift
