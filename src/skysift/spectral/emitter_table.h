#pragma once

#include "skysift/spectral/moment_expansion.h"

namespace skysift {

/// The emitters' spectra at any parameters, quickly enough for a fit in every pixel. Their
/// logarithms are held as polynomials, so a bandpass costs no more than one frequency.
class EmitterTable {
 public:
  /// How far parameters may go, in units of their usual scatter.
  static constexpr double kRange = 6;

  /// A row for each channel: each emitter's spectrum, and then each parameter's change of it.
  using Columns = Eigen::Matrix<double, Eigen::Dynamic, kEmitters + kParameters>;

  EmitterTable(const Plan& plan, const std::vector<Index>& channels);

  void evaluate(const Eigen::Vector3d& parameters, Columns& columns) const;

 private:
  static constexpr int kDegree = 4;
  static constexpr int kTerms = (kDegree + 1) * (kDegree + 2) / 2;

  /// The monomials of two parameters, and their derivatives by each.
  static Eigen::Matrix<double, kTerms, 3> monomials(double a, double b);

  std::array<Eigen::Matrix<double, Eigen::Dynamic, kTerms, Eigen::RowMajor>, kEmitters> logarithms_;
};

}  // namespace skysift
