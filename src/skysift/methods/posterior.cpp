#include "skysift/methods/posterior.h"

#include <Eigen/Cholesky>

#include "skysift/core/dense.h"

namespace skysift {
namespace {

double half_log_determinant(const Matrix& factor) { return factor.diagonal().array().log().sum(); }

}  // namespace

Likelihood likelihood(const Matrix& covariance, const Vector& cross, double information,
                      const Matrix& shared, const Matrix& own) {
  const Index size = covariance.rows() + shared.cols();
  if (!(information > 0)) return {Matrix::Zero(size, size), Vector::Zero(size)};
  if (shared.isZero(0) && own.isZero(0)) {
    Likelihood plain{Matrix::Zero(size, size), Vector::Zero(size)};
    plain.precision.topLeftCorner(cross.size(), cross.size()) = information * covariance;
    plain.pull.head(cross.size()) = -information * cross;
    return plain;
  }
  Matrix noise = covariance / information + own * own.transpose();
  // A band that leaves out a channel has a direction in which nothing varies.
  noise.diagonal().array() = noise.diagonal().array() * (1 + 1e-11) + 1e-14 / square(information);
  const Eigen::LLT<Matrix> cholesky(noise);
  if (cholesky.info() != Eigen::Success) return likelihood(covariance, cross, 0, shared, own);
  Matrix design(covariance.rows(), size);
  design << covariance, -shared;
  cholesky.matrixL().solveInPlace(design);
  return {design.transpose() * design, -design.transpose() * cholesky.matrixL().solve(cross)};
}

Likelihood join_bands(const std::vector<Likelihood>& bands, Index coefficients) {
  const Index p = coefficients;
  const Index errors = bands[0].pull.size() - p;
  const Index size = p * count(bands);
  Likelihood joint{Matrix::Zero(size, size), Vector(size)};
  Likelihood of_errors{Matrix::Identity(errors, errors), Vector::Zero(errors)};
  Matrix coupling(errors, size);
  for (Index j = 0; j < count(bands); ++j) {
    const auto& [precision, pull] = bands[j];
    joint.precision.block(j * p, j * p, p, p) = precision.topLeftCorner(p, p);
    joint.pull.segment(j * p, p) = pull.head(p);
    coupling.middleCols(j * p, p) = precision.bottomLeftCorner(errors, p);
    of_errors.precision += precision.bottomRightCorner(errors, errors);
    of_errors.pull += pull.tail(errors);
  }
  const Eigen::LLT<Matrix> cholesky(of_errors.precision);
  cholesky.matrixL().solveInPlace(coupling);
  joint.precision -= times_transposed(coupling.transpose(), coupling.transpose());
  joint.pull -= coupling.transpose() * cholesky.matrixL().solve(of_errors.pull);
  return joint;
}

Prior::Prior(Vector mean, Matrix precision, double odds)
    : mean_(std::move(mean)), precision_(std::move(precision)), odds_(odds) {
  Matrix factor = precision_;
  log_norm_ = factorise(factor) ? half_log_determinant(factor) : std::nan("");
}

Likelihood likelihood_of_mean(const Prior& prior, const Likelihood& likelihood,
                              const Matrix& design) {
  const auto& [data, pull] = likelihood;
  const Matrix passed = (prior.precision() + data).ldlt().solve(prior.precision() * design);
  const Matrix precision = passed.transpose() * data * design;
  return {(precision + precision.transpose()) / 2,
          passed.transpose() * (pull - data * prior.mean())};
}

Posterior posterior(std::span<const Prior> priors, const Likelihood& likelihood,
                    const Vector& shares) {
  const auto& [data, pull] = likelihood;
  const Index size = pull.size();
  Matrix means = Matrix::Zero(size, count(priors));
  Vector evidence = Vector::Constant(count(priors), -std::numeric_limits<double>::infinity());
  Vector centre;  // misfits are taken about one solution, or they would be lost in rounding
  Vector pull_at_centre;
  Matrix factor = Matrix::Zero(size, size);
  for (int k = 0; k < count(priors); ++k) {
    const Prior& prior = priors[k];
    if (shares.size() > 0 && shares[k] < 1e-3) continue;
    for (Index j = 0; j < size; ++j)
      factor.col(j).tail(size - j) = (prior.precision().col(j) + data.col(j)).tail(size - j);
    if (!std::isfinite(prior.log_weight()) || !factorise(factor)) continue;
    const Vector shift = solve_factorised(factor, pull - data * prior.mean());
    means.col(k) = prior.mean() + shift;
    if (shares.size() > 0) {
      evidence[k] = std::log(shares[k]);
      continue;
    }
    if (centre.size() == 0) {
      centre = means.col(k);
      pull_at_centre = pull - data * centre;
    }
    const Vector step = means.col(k) - centre;
    const double misfit =
        shift.dot(prior.precision() * shift) + step.dot(data * step) - 2 * step.dot(pull_at_centre);
    evidence[k] = prior.log_weight() - half_log_determinant(factor) - misfit / 2;
  }
  if (!std::isfinite(evidence.maxCoeff())) {
    refuse("the channels' covariance is singular or not finite; check their units");
  }
  Vector found = (evidence.array() - evidence.maxCoeff()).max(-700).exp();
  found /= found.sum();
  return {means * found, found};
}

}  // namespace skysift
