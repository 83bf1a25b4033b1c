#include "skysift/spectral/emitter_table.h"

#include <Eigen/Cholesky>

namespace skysift {

EmitterTable::EmitterTable(const Plan& plan, const std::vector<Index>& channels) {
  constexpr int kNodes = 7;  // along each parameter
  const auto node = [](int k) { return kRange * std::cos(kPi * (k + 0.5) / kNodes); };
  for (int emitter = 0; emitter < kEmitters; ++emitter) {
    Matrix design(kNodes * kNodes, kTerms);
    Matrix values(design.rows(), count(channels));
    for (int k = 0; k < design.rows(); ++k) {
      const double a = node(k / kNodes);
      const double b = node(k % kNodes);
      design.row(k) = monomials(a, b).col(0);
      values.row(k) =
          emitter_spectrum(plan, emitter, {a, b, a})(channels).normalized().array().log();
    }
    logarithms_.at(emitter) =
        (design.transpose() * design).ldlt().solve(design.transpose() * values).transpose();
  }
}

Eigen::Matrix<double, EmitterTable::kTerms, 3> EmitterTable::monomials(double a, double b) {
  Eigen::Matrix<double, kDegree + 2, 2> powers;  // from the power -1, which is only multiplied by 0
  powers.topRows(2).setOnes();
  for (int k = 2; k < powers.rows(); ++k)
    powers.row(k) << powers(k - 1, 0) * a, powers(k - 1, 1) * b;
  Eigen::Matrix<double, kTerms, 3> terms;
  for (int i = 0, term = 0; i <= kDegree; ++i) {
    for (int j = 0; i + j <= kDegree; ++j) {
      terms.row(term++) << powers(i + 1, 0) * powers(j + 1, 1), i * powers(i, 0) * powers(j + 1, 1),
          j * powers(i + 1, 0) * powers(j, 1);
    }
  }
  return terms;
}

void EmitterTable::evaluate(const Eigen::Vector3d& parameters, Columns& columns) const {
  const auto of_dust = monomials(parameters[0], parameters[1]);
  const auto of_synchrotron = monomials(parameters[2], 0);
  columns.resize(logarithms_[0].rows(), Eigen::NoChange);
  for (Index i = 0; i < columns.rows(); ++i) {
    const Eigen::RowVector3d dust = logarithms_[0].row(i).lazyProduct(of_dust);
    const Eigen::RowVector3d synchrotron = logarithms_[1].row(i).lazyProduct(of_synchrotron);
    const double d = std::exp(dust[0]);
    const double s = std::exp(synchrotron[0]);
    columns.row(i) << d, s, d * dust[1], d * dust[2], s * synchrotron[1];
  }
}

}  // namespace skysift
