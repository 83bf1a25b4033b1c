#include "skysift/methods/priors.h"

#include <Eigen/Cholesky>

#include "skysift/core/dense.h"

namespace skysift {
namespace {

constexpr double kSourceRms = 2;

/// The plain ILC gives a network no weight: to fit a rejected one would add chance correlation.
constexpr double kUnused = 1e-4;

/// How much of a bare correction is expected to be right.
constexpr double kAmplitude = 0.9;
constexpr double kAmplitudeRms = 0.4;

/// How much the best weights differ between the patches of one set, as a share of their variance
/// over the training skies.
constexpr double kPatchVariance = 0.1;

struct Gaussian {
  Vector mean;
  Matrix precision;
  Vector variance = {};  ///< of each coefficient, in a learnt prior
};

Matrix kronecker(const Matrix& a, const Matrix& b) {
  Matrix result(a.rows() * b.rows(), a.cols() * b.cols());
  for (Index i = 0; i < a.rows(); ++i) {
    for (Index j = 0; j < a.cols(); ++j)
      result.block(i * b.rows(), j * b.cols(), b.rows(), b.cols()) = a(i, j) * b;
  }
  return result;
}

Matrix identity(Index n) { return Matrix::Identity(n, n); }
Matrix inverse(const Matrix& positive) { return positive.llt().solve(identity(positive.rows())); }

/// The precision of a random walk in log ell, with a variance of 1 over an e-fold.
Matrix random_walk(const Vector& ell) {
  Matrix walk = Matrix::Zero(ell.size(), ell.size());
  for (Index j = 0; j + 1 < ell.size(); ++j) {
    walk.block<2, 2>(j, j) +=
        Eigen::Matrix2d({{1, -1}, {-1, 1}}) / std::max(0.01, std::log(ell[j + 1] / ell[j]));
  }
  return walk;
}

/// The precision of an amount that is about 1 in size, and drifts by `step` over an e-fold.
Matrix drifting_amount(const Vector& ell, double step) {
  return random_walk(ell) / square(step) + identity(ell.size()) / static_cast<double>(ell.size());
}

/// Moderate weights that drift from band to band. Over one e-fold of ell, each direction's drift
/// would change the variance of the map by the fraction `rate`.
Gaussian drifting(const PriorInputs& inputs, const Vector& centre, double rate) {
  const Index bands = inputs.ell.size();
  const Index p = inputs.shape.rows();
  const double ridge = 1 / square(kTypicalWeight);
  return {centre.replicate(bands, 1),
          kronecker(random_walk(inputs.ell), inputs.shape / rate + ridge * identity(p)) +
              ridge / static_cast<double>(bands) * identity(bands * p)};
}

Gaussian in_bands(const WeightPrior& prior, const PriorInputs& inputs) {
  const Matrix& free = inputs.split.free;
  const Matrix to_beta = coefficients_in(inputs.split);
  const Matrix mean =
      to_beta * (mean_weights(prior, inputs.ell).colwise() - inputs.split.reference);
  const Matrix map = kronecker(interpolation(prior.ell, inputs.ell), to_beta);
  Matrix covariance = map * prior.covariance * map.transpose();
  // Bands need some freedom of their own: the samples are few, and several may share one source.
  const Index p = free.cols();
  for (Index j = 0; j < inputs.ell.size(); ++j) covariance.block(j * p, j * p, p, p) *= 1.001;
  covariance.diagonal().array() += 1e-14;
  return {mean.reshaped(), positive_inverse(covariance), covariance.diagonal()};
}

/// What a prior expects of the coefficients beyond the channels'.
struct Added {
  double source_rms;
  double amplitude;
  double amplitude_rms;
};

/// Appends the added coefficients to each band's. They too drift from band to band.
Prior extended(const Gaussian& linear, const PriorInputs& inputs, const Added& added, double odds) {
  const Index bands = inputs.ell.size();
  const Index p = inputs.shape.rows();
  const Index all = p + inputs.source_templates + (inputs.guarded ? 1 : 0);
  std::vector<Index> old;
  for (Index i = 0; i < bands * p; ++i) old.push_back(i / p * all + i % p);
  Vector mean = Vector::Zero(bands * all);
  Matrix precision = Matrix::Zero(mean.size(), mean.size());
  mean(old) = linear.mean;
  precision(old, old) = linear.precision;
  for (Index k = p; k < all; ++k) {
    const bool network = k == p + inputs.source_templates;
    const auto entries = Eigen::seqN(k, bands, all);
    mean(entries).setConstant(network ? added.amplitude : 0);
    const double rms = network ? added.amplitude_rms : added.source_rms;
    precision(entries, entries) = drifting_amount(inputs.ell, network ? 0.7 : 0.3) / square(rms);
  }
  return {mean, precision, odds};
}

/// The network's estimate stands, but for changes whose power in each band and direction is the
/// fraction `doubt` of the correction's own.
Gaussian trusting(const Gaussian& familiar, const PriorInputs& inputs, double doubt) {
  const Index p = inputs.shape.rows();
  const Index all = inputs.covariances[0].rows();
  Vector mean = Vector::Zero(all * inputs.ell.size());
  Matrix precision = identity(mean.size());
  for (Index j = 0; j < inputs.ell.size(); ++j) {
    mean.segment(j * all, p) = familiar.mean.segment(j * p, p);
    mean[j * all + all - 1] = 1;
    const Matrix& covariance = inputs.covariances[j];
    const double correction = covariance(all - 1, all - 1);
    if (correction > 0)
      precision.block(j * all, j * all, all, all) += covariance / (doubt * correction);
  }
  return {mean, precision};
}

/// Lets the coefficients of all bands move together, by each of these columns as one sigma.
Gaussian loosened(Gaussian prior, const Matrix& errors, Index bands) {
  Matrix in_band = Matrix::Zero(prior.mean.size() / bands, errors.cols());
  in_band.topRows(errors.rows()) = errors;
  const Matrix design = in_band.replicate(bands, 1);
  const Matrix pull = prior.precision * design;
  prior.precision -=
      pull * (identity(errors.cols()) + design.transpose() * pull).ldlt().solve(pull.transpose());
  return prior;
}

/// Also lets the estimate keep some of the brightest map, alike in all bands, as a network's does
/// where that foreground's spectrum is not the one it learnt. The amount is as uncertain as the
/// training skies' weight on the map.
Gaussian with_offset(Gaussian prior, const Gaussian& familiar, const PriorInputs& inputs) {
  const Index bands = inputs.ell.size();
  const Index p = inputs.shape.rows();
  const double variance = familiar.variance(Eigen::seqN(p - 1, bands, p)).minCoeff();
  return loosened(std::move(prior), std::sqrt(variance) * Vector::Unit(p, p - 1), bands);
}

/// How far, from 0 to 1, the data test a model. Each signal-free map that the foregrounds leave to
/// the noise is a test.
double checked(const PriorInputs& inputs) {
  const double spare = static_cast<double>(inputs.shape.rows()) - inputs.foregrounds;
  return std::exp(8 * std::min(0.0, spare - 1.7));
}

/// A typical Galaxy is no guide to a sky that holds only noise, nor to one whose well-tested model
/// says that those weights would leave many times its own residual.
double odds_of_galaxy(const PriorInputs& inputs, const SkyModel* model) {
  constexpr double kTolerated = 3;
  const Index p = inputs.shape.rows();
  double log_excess = 0;
  for (int j = 0; model != nullptr && j < count(*model); ++j) {
    const Explanation& band = (*model)[j].whole;
    const Vector apart =
        coefficients_in(inputs.split) * (inputs.galaxy->mean.col(0) - band.weights);
    const double added = apart.dot(inputs.covariances[j].topLeftCorner(p, p) * apart);
    if (band.residual > 0) log_excess += std::log1p(added / band.residual) / count(*model);
  }
  return 10 * square(std::clamp(inputs.foregrounds, 0.01, 1.0)) *
         std::exp(-4 * checked(inputs) * std::max(0.0, log_excess - std::log(kTolerated)));
}

/// The same prior, with the part of a network's correction that no weights could make.
///
/// The best weights leave a residual that is uncorrelated with every signal-free map. So whatever
/// linear estimate the network started from, only the rest of its correction can improve on them,
/// and by no more than that residual.
Prior with_network(const Prior& linear, const PriorInputs& inputs, const SkyModel& model) {
  constexpr double kOdds = 3;             // against the linear prior
  constexpr double kMostPredicted = 0.3;  // of the residual, most of which is noise
  const Index bands = inputs.ell.size();
  const Index all = inputs.covariances[0].rows();
  const Index p = all - 1;
  Vector mean = linear.mean();
  Matrix shear = identity(mean.size());  // to the weights that the coefficients amount to
  Vector expected(bands);
  for (Index j = 0; j < bands; ++j) {
    Matrix covariance = inputs.covariances[j];
    covariance.diagonal() *= 1 + 1e-9;
    const Vector amounts = covariance.topLeftCorner(p, p).ldlt().solve(covariance.col(p).head(p));
    const double rest = covariance(p, p) - amounts.dot(covariance.col(p).head(p));
    const double most = kMostPredicted * model[j].whole.residual;
    expected[j] = kAmplitude * std::max(kUnused, most / (most + std::max(rest, 1e-300)));
    shear.block(j * all, j * all + p, p, 1) = amounts;
    mean.segment(j * all, p) -= expected[j] * amounts;
  }
  const auto amplitudes = Eigen::seqN(p, bands, all);
  const Vector per_rms = (kAmplitudeRms * expected).cwiseInverse();
  Matrix precision = linear.precision();
  mean(amplitudes) = expected;
  precision(amplitudes, amplitudes) =
      per_rms.asDiagonal() * drifting_amount(inputs.ell, 0.7) * per_rms.asDiagonal();
  return {mean, shear.transpose() * precision * shear, kOdds * linear.odds()};
}

/// Adds a member to a mixture, and beside it one that also takes any bare correction.
void add_member(std::vector<Prior>& priors, Prior linear, const PriorInputs& inputs,
                const SkyModel* model) {
  if (inputs.bare_correction && model != nullptr)
    priors.push_back(with_network(linear, inputs, *model));
  priors.push_back(std::move(linear));
}

/// The two members that trust a network: one that is sure of it, and one that is wary.
std::array<Gaussian, 2> trusting_members(const Gaussian& familiar, const PriorInputs& inputs) {
  Gaussian wary = trusting(familiar, inputs, 3e-3);
  if (inputs.one_field) wary = with_offset(std::move(wary), familiar, inputs);
  return {trusting(familiar, inputs, 3e-4), std::move(wary)};
}

/// A prior with its variance multiplied by `factor`.
Gaussian widened(const Gaussian& prior, double factor) {
  return {prior.mean, prior.precision / factor};
}

Prior without_network(const Gaussian& linear, const PriorInputs& inputs, double odds) {
  return extended(linear, inputs, {kSourceRms, 0, kUnused}, odds);
}

/// Members about the weights that the other patches of a set want.
void add_shifted_members(std::vector<Prior>& priors, const Gaussian& familiar,
                         const PriorInputs& inputs) {
  const Index bands = inputs.ell.size();
  const Matrix to_beta = coefficients_in(inputs.split);
  const double trust = inputs.learnt->trust;
  const auto moved = [&](const Shift& shift) {
    Gaussian result = familiar;
    result.mean += (to_beta * shift.mean).replicate(bands, 1);
    return result;
  };
  const Shift& with = inputs.learnt->pooled.shifts.at(0);
  for (const Gaussian& member : trusting_members(moved(with), inputs)) {
    const Gaussian loose = loosened(member, to_beta * with.errors, bands);
    priors.emplace_back(loose.mean, loose.precision, trust * 200);
  }
  const Shift& without = inputs.learnt->pooled.shifts.at(1);
  for (const double variance : {kPatchVariance / 30, kPatchVariance}) {
    const Gaussian loose =
        loosened(widened(moved(without), variance), to_beta * without.errors, bands);
    priors.push_back(without_network(loose, inputs, trust * 200));
  }
}

}  // namespace

std::vector<Prior> shiftable_priors(const PriorInputs& inputs) {
  if (inputs.learnt == nullptr || !inputs.guarded || inputs.bare_correction) return {};
  const Gaussian familiar = in_bands(*inputs.learnt, inputs);
  const Gaussian wary = trusting_members(familiar, inputs)[1];
  return {{wary.mean, wary.precision},
          without_network(widened(familiar, kPatchVariance), inputs, 1)};
}

std::vector<Prior> learnt_priors(const PriorInputs& inputs, const SkyModel* model) {
  if (inputs.learnt == nullptr) return {};
  std::vector<Prior> priors;
  const Gaussian familiar = in_bands(*inputs.learnt, inputs);
  const double trust = inputs.learnt->trust;
  const auto add = [&](double variance, const Added& added, double odds) {
    priors.push_back(extended(widened(familiar, variance), inputs, added, trust * odds));
  };
  if (inputs.bare_correction) {
    add_member(priors, without_network(familiar, inputs, 100 * trust), inputs, model);
    add_member(priors, without_network(widened(familiar, 10), inputs, 3 * trust), inputs, model);
    return priors;
  }
  if (inputs.guarded) {
    const auto [sure, wary] = trusting_members(familiar, inputs);
    priors.emplace_back(sure.mean, sure.precision, trust * 1000);
    priors.emplace_back(wary.mean, wary.precision, trust * 200);
    add(0.5, {0.1, 1, 0.1}, 10);
  }
  add(1, {kSourceRms, 0.5, 0.5}, inputs.guarded ? 3 : 100);
  add(10, {kSourceRms, 0.5, 0.5}, 3);
  if (!inputs.learnt->pooled.shifts.empty()) add_shifted_members(priors, familiar, inputs);
  return priors;
}

std::vector<Prior> general_priors(const PriorInputs& inputs, const SkyModel* model) {
  Vector centre = Vector::Zero(inputs.shape.rows());
  for (int j = 0; model != nullptr && j < count(*model); ++j) {
    centre += coefficients_in(inputs.split) * ((*model)[j].whole.weights - inputs.split.reference) /
              count(*model);
  }
  std::vector<Prior> priors;
  if (inputs.galaxy) {
    const double odds = odds_of_galaxy(inputs, model);
    add_member(priors, extended(in_bands(*inputs.galaxy, inputs), inputs, {0.01, 0, kUnused}, odds),
               inputs, model);
  }
  for (const double rate : {1.0, 3e-2, 1e-3, 3e-5}) {
    add_member(priors,
               extended(drifting(inputs, centre, rate), inputs, {kSourceRms, 0, kUnused}, 1),
               inputs, model);
    if (inputs.ell.size() == 1) break;
  }
  return priors;
}

std::vector<Prior> model_priors(const PriorInputs& inputs, const SkyModel& model) {
  constexpr double kMemory = 2;  // in e-folds of ell, of an error in the spectra
  const Index bands = inputs.ell.size();
  const Index p = inputs.shape.rows();
  const Matrix to_beta = coefficients_in(inputs.split);
  Vector mean(bands * p);
  Matrix sensitivity(bands * p, to_beta.cols());
  Matrix scatter = Matrix::Zero(bands * p, bands * p);  // which would double each band's residual
  for (Index j = 0; j < bands; ++j) {
    const Explanation& band = model[j].whole;
    mean.segment(j * p, p) = to_beta * (band.weights - inputs.split.reference);
    sensitivity.middleRows(j * p, p) = to_beta * band.sensitivity;
    const double information = band.residual > 0 ? static_cast<double>(p) / band.residual : 0;
    Matrix precision = information * inputs.covariances[j].topLeftCorner(p, p) +
                       identity(p) / square(kTypicalWeight);
    precision.diagonal() *= 1 + 1e-11;
    scatter.block(j * p, j * p, p, p) = inverse(precision);
  }
  Matrix of_spectra = sensitivity * sensitivity.transpose();
  for (Index j = 0; j < bands; ++j) {
    for (Index k = 0; k < bands; ++k) {
      of_spectra.block(j * p, k * p, p, p) *=
          std::exp(-std::abs(std::log(inputs.ell[j] / inputs.ell[k])) / kMemory);
    }
  }
  // Each foreground that it has to place is a way for a model to be wrong.
  const double odds =
      std::max(1e-4, 30 * std::max(std::exp(-5 * inputs.foregrounds), checked(inputs)));
  std::vector<Prior> priors;
  // The variance of the spectra's errors in units of the doubt, and the excess from all else.
  for (const auto& [spectra, rest] : {std::pair(1.0, 0.05), {5.0, 0.3}, {50.0, 3.0}}) {
    Matrix covariance = spectra * of_spectra + rest * scatter;
    covariance.diagonal() *= 1 + 1e-10;
    const Prior wide =
        extended({mean, positive_inverse(covariance)}, inputs, {kSourceRms, 0, kUnused}, odds);
    // Templates of sources can remove no more than the model would leave without them.
    Vector all_means = wide.mean();
    Matrix precision = wide.precision();
    const Index k = inputs.source_templates;
    for (Index j = 0; j < bands; ++j) {
      const Index first = j * precision.rows() / bands + p;
      all_means.segment(first, k) = model[j].templates;
      if (const double most = 10 * rest * model[j].residual_with_sources; most > 0)
        precision.block(first, first, k, k) += inputs.covariances[j].block(p, p, k, k) / most;
    }
    add_member(priors, {all_means, precision, odds}, inputs, &model);
  }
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
