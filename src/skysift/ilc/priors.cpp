#include "skysift/ilc/priors.h"

#include <Eigen/Cholesky>

namespace skysift {
namespace {

struct Gaussian {
  Vector mean;
  Matrix precision;
};

Matrix kronecker(const Matrix& a, const Matrix& b) {
  Matrix result(a.rows() * b.rows(), a.cols() * b.cols());
  for (Index i = 0; i < a.rows(); ++i) {
    for (Index j = 0; j < a.cols(); ++j) result.block(i * b.rows(), j * b.cols(), b.rows(), b.cols()) = a(i, j) * b;
  }
  return result;
}

Matrix identity(Index n) { return Matrix::Identity(n, n); }
Matrix inverse(const Matrix& positive) { return positive.llt().solve(identity(positive.rows())); }

/// Linear interpolation in log ell from the bands at `from` to those at `to`: to x from.
Matrix interpolation(const Vector& from, const Vector& to) {
  Matrix result = Matrix::Zero(to.size(), from.size());
  for (Index j = 0; j < to.size(); ++j) {
    const Index above = std::min<Index>(std::ranges::lower_bound(from, to[j]) - from.begin(), from.size() - 1);
    const Index below = std::max<Index>(0, above - 1);
    const double t = above == below ? 1 : std::min(1.0, std::log(to[j] / from[below]) / std::log(from[above] / from[below]));
    result(j, below) += 1 - t;
    result(j, above) += t;
  }
  return result;
}

/// A random walk in log ell. Over one e-fold, each direction's drift would change the variance of
/// the map by the fraction `rate`.
Gaussian drifting(const PriorInputs& inputs, double rate) {
  const Index bands = inputs.ell.size();
  const Index p = inputs.shape.rows();
  Matrix walk = Matrix::Zero(bands, bands);
  for (Index j = 0; j + 1 < bands; ++j) {
    const double stiffness = 1 / std::max(0.01, std::log(inputs.ell[j + 1] / inputs.ell[j]));
    walk.block<2, 2>(j, j) += stiffness * Eigen::Matrix2d({{1, -1}, {-1, 1}});
  }
  const double ridge = 1 / square(kTypicalWeight);
  return {Vector::Zero(bands * p), kronecker(walk, inputs.shape / rate + ridge * identity(p)) +
                                       ridge / static_cast<double>(bands) * identity(bands * p)};
}

Gaussian in_bands(const WeightPrior& prior, const PriorInputs& inputs) {
  const Matrix& free = inputs.split.free;
  const Matrix to_beta = (free.transpose() * free).llt().solve(free.transpose());
  const Matrix mean = to_beta * (mean_weights(prior, inputs.ell).colwise() - inputs.split.reference);
  const Matrix map = kronecker(interpolation(prior.ell, inputs.ell), to_beta);
  Matrix covariance = map * prior.covariance * map.transpose();
  // Bands need some freedom of their own: the samples are few, and several may share one source.
  const Index p = free.cols();
  for (Index j = 0; j < inputs.ell.size(); ++j) covariance.block(j * p, j * p, p, p) *= 1.001;
  covariance.diagonal().array() += 1e-14;
  return {mean.reshaped(), inverse(covariance)};
}

/// Gives each band one more coefficient, about `mean`; half its variance is shared by all bands.
Prior with_amplitude(const Gaussian& linear, Index bands, double mean, double rms, double odds) {
  const Index p = linear.mean.size() / bands;
  std::vector<Index> old;
  for (Index i = 0; i < bands * p; ++i) old.push_back(i + i / p);
  const auto added = Eigen::seqN(p, bands, p + 1);
  Vector means = Vector::Constant(bands * (p + 1), mean);
  Matrix precision = Matrix::Zero(means.size(), means.size());
  means(old) = linear.mean;
  precision(old, old) = linear.precision;
  precision(added, added) = inverse(square(rms) / 2 * (identity(bands) + Matrix::Ones(bands, bands)));
  return {means, precision, odds};
}

}  // namespace

std::vector<Prior> band_priors(const PriorInputs& inputs) {
  const Index bands = inputs.ell.size();
  std::vector<Prior> priors;
  const auto add = [&](const Gaussian& linear, double amplitude, double rms, double odds) {
    priors.push_back(inputs.guarded ? with_amplitude(linear, bands, amplitude, rms, odds)
                                    : Prior(linear.mean, linear.precision, odds));
  };
  if (inputs.learnt != nullptr) {
    const Gaussian familiar = in_bands(*inputs.learnt, inputs);
    const auto scaled = [&](double variance) { return Gaussian{familiar.mean, familiar.precision / variance}; };
    if (inputs.guarded) {
      add(scaled(knob("gv", 0.003)), 1, 0.03, knob("godds", 100));
      add(scaled(0.1), 1, 0.2, 10);
    }
    add(scaled(1), 0.5, 0.5, inputs.guarded ? 2 : 100);
    add(scaled(10), 0.5, 0.5, 2);
  }
  if (inputs.theory) add(in_bands(*inputs.theory, inputs), 0, 0.5, knob("todds", 10));
  for (const double rate : {1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5}) {
    add(drifting(inputs, rate), 0, 0.5, 1);
    if (bands == 1) break;
  }
  return priors;
}

std::vector<Prior> local_priors(const Vector& band, const Matrix& shape) {
  std::vector<Prior> priors;
  const Matrix ridge = identity(band.size()) / square(kTypicalWeight);
  priors.emplace_back(band, shape / 1e-6 + ridge, knob("lodds", 10));
  for (const double change : {1e-4, 1e-2, 1.0}) priors.emplace_back(band, shape / change + ridge);
  return priors;
}

Matrix mean_weights(const WeightPrior& prior, const Vector& ell) {
  return prior.mean * interpolation(prior.ell, ell).transpose();
}

WeightPrior learn_prior(const Vector& ell, const std::vector<Matrix>& samples) {
  const Index n = samples[0].rows();
  Matrix all(samples[0].size(), count(samples));
  for (int i = 0; i < count(samples); ++i) all.col(i) = samples[i].reshaped();
  const Vector mean = all.rowwise().mean();
  all.colwise() -= mean;
  Matrix covariance = all * all.transpose() / count(samples);
  // Shrink towards independent bands where samples are few for the number of weights.
  const double doubt = std::min(1.0, square(static_cast<double>(all.rows()) / count(samples)));
  for (Index j = 0; j < ell.size(); ++j) covariance.block(j * n, j * n, n, n) *= 1 + doubt;
  return {ell, mean.reshaped(n, ell.size()), covariance};
}

}  // namespace skysift
