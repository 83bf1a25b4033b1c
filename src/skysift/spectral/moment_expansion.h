#pragma once

#include "skysift/linear/plan.h"

namespace skysift {

/// The polarized foregrounds, and the parameters of their spectra: two of dust, one of synchrotron.
inline constexpr int kEmitters = 2;
inline constexpr int kParameters = 3;
inline constexpr std::array<int, kParameters> kEmitterOf = {0, 0, 1};

/// The pairs of parameters that belong to one emitter.
inline constexpr std::array<std::array<int, 2>, 4> kPairs = {{{0, 0}, {0, 1}, {1, 1}, {2, 2}}};

/// Each channel's response to an emitter whose parameters differ from the usual ones by `change`,
/// in units of their usual scatter over the sky.
Vector emitter_spectrum(const Plan& plan, int emitter, const Eigen::Vector3d& change);

/// The spectra of dust and synchrotron as Taylor series in their parameters (Chluba et al. 2017).
/// Parameters are counted in units of their usual scatter over the sky. Each matrix has a row for
/// each channel, in uK_CMB.
struct MomentExpansion {
  /// An emitter's amplitude is what its column of `pivots` makes of the channels. With none, its
  /// spectrum has unit length. The columns of `axes` say what each parameter changes: dust's index
  /// and the logarithm of its temperature, and synchrotron's index.
  explicit MomentExpansion(const Plan& plan, const Matrix& pivots = {},
                           const Eigen::Matrix3d& axes = Eigen::Matrix3d::Identity());

  Matrix spectra;  ///< by emitter
  Matrix first;    ///< by parameter
  Matrix second;   ///< by pair
};

}  // namespace skysift
