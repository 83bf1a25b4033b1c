#include "skysift/methods/regression.h"

#include <Eigen/Eigenvalues>
#include <mutex>

#include "skysift/core/log.h"
#include "skysift/methods/galaxy.h"

namespace skysift {
namespace {

/// In units of the mean variance of a mode of the network's correction.
constexpr double kJudgingFloor = 3;

/// A band with many modes measures its weights better than matters, and would rule out priors that
/// serve the other bands well. So priors are judged only to this share of each band's residual.
constexpr double kLeniency = 0.05;

/// The least variance to believe: single precision leaves about this much of any map.
double variance_floor(const Vector& weights, const Matrix& covariance) {
  return 1e-13 * weights.cwiseAbs2().dot(covariance.diagonal().cwiseAbs());
}

double variance_of(const Vector& weights, const Matrix& covariance) {
  return std::max(weights.dot(covariance * weights), variance_floor(weights, covariance));
}

/// Gives a band's split one more direction for each source template, and one that leads from the
/// prior's mean weights to the network's estimate.
Split with_added_channels(const Split& linear, const Plan& plan, int band,
                          const Matrix& prior_weights) {
  const Index n = plan.channels;
  const Index added = plan.scale.rows() - n;
  Split split{Vector::Zero(n + added), Matrix::Zero(n + added, linear.free.cols() + added)};
  split.reference.head(n) = linear.reference;
  split.free.topLeftCorner(n, linear.free.cols()) = linear.free;
  split.free.bottomRightCorner(added, added).diagonal() = plan.scale.col(band).tail(added);
  if (plan.guarded) split.free.rightCols(1).topRows(n) = -prior_weights.col(band);
  return split;
}

/// Lets a band that leaves channels out share its coefficients with the others: weight on such a
/// channel goes instead to the band's rough estimate, where it changes nothing.
void redirect_unused(Split& split, const Plan& plan, int band, const Vector& rough) {
  Matrix redirect = Matrix::Identity(rough.size(), rough.size());
  for (Index i = 0; i < rough.size(); ++i) {
    if (plan.scale(i, band) == 0) redirect.col(i) = plan.shared[0].response[i] * rough;
  }
  split = {redirect * split.reference, redirect * split.free};
}

/// The responses (signal-free maps x channels) that one sigma of each calibration error gives.
Matrix calibration_leak(const Plan& plan, int band, Matrix free, const Sample& sample) {
  if (plan.guarded && sample.modes > 0) {
    // A network's correction leaks as the weights that it amounts to, which a regression on its
    // inputs shows, and by some of a channel's error besides.
    constexpr double kOwnLeak = 0.5;
    const Matrix inputs = free.leftCols(free.cols() - plan.source_templates - 1);
    const Matrix projected = inputs.transpose() * sample.covariance;
    free.rightCols(1) = inputs * (projected * inputs).ldlt().solve(projected * free.rightCols(1));
    free(free.rows() - 1, free.cols() - 1) = kOwnLeak;
  }
  return free.transpose() * plan.response_error.col(band).asDiagonal();
}

/// The first `learnt` of a mixture's members are on trial.
Verdict verdict_on(const std::vector<Prior>& priors, const Vector& shares, Index learnt) {
  Verdict verdict{Vector::Zero(learnt + 1), Vector::Zero(learnt + 1)};
  for (Index k = 0; k < count(priors); ++k) {
    verdict.before[std::min(k, learnt)] += priors[k].odds();
    verdict.after[std::min(k, learnt)] += shares[k];
  }
  verdict.before /= verdict.before.sum();
  return verdict;
}

}  // namespace

Sample mended(const Plan& plan, Sample sample) {
  if (!plan.options.cross_splits) return sample;
  const Eigen::SelfAdjointEigenSolver<Matrix> axes(sample.covariance);
  sample.covariance = axes.eigenvectors() * axes.eigenvalues().cwiseAbs().asDiagonal() *
                      axes.eigenvectors().transpose();
  return sample;
}

std::pair<Vector, double> rough_weights(const Plan& plan, int band, const Sample& sample) {
  const Split split = plan.split(band);
  Vector weights = split.reference;
  double variance = variance_of(weights, sample.covariance);
  if (!(variance > 0)) return {weights, 0};
  for (int pass = 0; pass < 5; ++pass) {
    Matrix covariance = sample.covariance;
    covariance.diagonal() += 100 * variance * plan.response_error.col(band).cwiseAbs2();
    const double ridge = variance / (std::max(1.0, sample.modes) * square(kTypicalWeight));
    weights = solve(split, covariance, Vector::Zero(weights.size()), ridge);
    variance = variance_of(weights, sample.covariance);
  }
  const auto fitted = static_cast<double>(split.free.cols());
  return {weights, variance * sample.modes / std::max(sample.modes - fitted, sample.modes / 4)};
}

Regression::Regression(const Plan& plan, const std::vector<Sample>& whole, const ModelData* data)
    : plan_(plan), whole_(whole), restrictions_(plan.size()), variance_(Vector::Zero(plan.size())) {
  PriorInputs inputs{plan.own_split(),
                     plan.ell,
                     {},
                     plan.options.prior ? &*plan.options.prior : nullptr,
                     {},
                     plan.source_templates,
                     plan.guarded,
                     {}};
  inputs.one_field = !is_local(plan.options.domain);
  inputs.bare_correction = plan.bare_correction();
  const Matrix prior_weights = plan.guarded && !inputs.bare_correction
                                   ? mean_weights(*inputs.learnt, plan.ell)
                                   : Matrix::Zero(plan.channels, plan.size());
  const Index p = inputs.split.free.cols();
  inputs.shape = Matrix::Zero(p, p);
  double modes = 1e-300;
  for (int j = 0; j < plan.size(); ++j) {
    splits_.push_back(with_added_channels(inputs.split, plan, j, prior_weights));
    if (plan.restricted(j)) restrictions_[j] = plan.split(j);
    if (!(whole[j].modes > 0)) continue;
    auto [rough, variance] = rough_weights(plan, j, whole[j]);
    if (inputs.bare_correction)
      rough.tail(1).setZero();  // only its own coefficient may bring it in
    variance_[j] = variance;
    redirect_unused(splits_[j], plan, j, rough);
    inputs.shape += whole[j].modes * shape(j, whole[j]).topLeftCorner(p, p);
    modes += whole[j].modes;
  }
  leaks_.assign(plan.size(), Matrix::Zero(splits_[0].free.cols(), 1));
  if (p == 0) return;  // the constraints leave no choice
  if (data != nullptr && modes < static_cast<double>(p)) {
    refuse("the fit cannot be trusted: the mask and lmax leave it {:.0f} modes for {} weights",
           modes, p);
  }
  // Along its principal axes, a covariance that spans twelve decades factorises accurately.
  const Eigen::SelfAdjointEigenSolver<Matrix> axes(inputs.shape / modes);
  inputs.shape = axes.eigenvalues().cwiseMax(0).asDiagonal();
  inputs.split.free *= axes.eigenvectors();
  for (Split& split : splits_) split.free.leftCols(p) *= axes.eigenvectors();
  for (int j = 0; j < plan.size(); ++j)
    leaks_[j] = calibration_leak(plan, j, splits_[j].free, whole[j]);
  to_beta_ = coefficients_in(inputs.split);
  for (int j = 0; j < plan.size(); ++j) {
    const Matrix& free = splits_[j].free;
    const bool seen = whole[j].modes > 0;
    inputs.covariances.push_back(seen ? Matrix(free.transpose() * whole[j].covariance * free)
                                      : Matrix::Zero(free.cols(), free.cols()));
    // Needlet bands are maps of their own, whose variances do not compare.
    if (plan.guarded && plan.options.domain == Domain::kHarmonic)
      judging_floor_ +=
          kJudgingFloor * whole[j].modes / modes * inputs.covariances[j].reshaped().tail(1)[0];
  }
  if (const Vector& powers = axes.eigenvalues();
      plan.options.uses(Stage::kGalaxy) && powers[p - 1] > 0)
    inputs.galaxy = galactic_prior(plan, inputs.split, powers[0] / powers[p - 1]);
  if (data != nullptr && plan.options.uses(Stage::kModel))
    models_ = fit_models(plan, *data, variance_);
  if (!models_.empty()) {
    inputs.foregrounds = 0;
    for (const ModelBand& band : models_[kUsualOutlook])
      inputs.foregrounds += band.whole.foregrounds / plan.size();
  }
  const SkyModel* usual = models_.empty() ? nullptr : &models_[kUsualOutlook];
  std::vector<Prior> learnt = learnt_priors(inputs, usual);
  for (int k = 0; k < count(learnt) && k < inputs.learnt->pooled.odds.size(); ++k)
    learnt[k].scale_odds(inputs.learnt->pooled.odds[k]);
  std::vector<Prior> modelled;
  for (int j = 0; j < plan.size() && !models_.empty(); ++j)
    inputs.covariances[j] = splits_[j].free.transpose() * data->sky[j].covariance * splits_[j].free;
  for (const SkyModel& model : models_)
    std::ranges::move(model_priors(inputs, model), std::back_inserter(modelled));
  choose_priors(std::move(learnt), modelled, general_priors(inputs, usual));
  inputs_ = std::move(inputs);
}

void Regression::choose_priors(std::vector<Prior> learnt, const std::vector<Prior>& modelled,
                               const std::vector<Prior>& general) {
  constexpr double kRuledOut = 1e-6;  // such priors would only cost time in every fold
  std::vector<Prior> all = std::move(learnt);
  const Index familiar = count(all);
  all.insert(all.end(), modelled.begin(), modelled.end());
  all.insert(all.end(), general.begin(), general.end());
  const Vector found = shares(all, familiar, whole_);
  if (familiar > 0) verdict_ = verdict_on(all, found, familiar);
  for (int k = 0; k < count(all); ++k) {
    if (!(found[k] > kRuledOut)) continue;
    priors_.push_back(std::move(all[k]));
    learnt_ += k < familiar ? 1 : 0;
  }
  if (modelled.empty()) return;
  const Vector of_models = found.segment(familiar, count(modelled));
  of_models.reshaped(Eigen::AutoSize, count(models_)).colwise().sum().maxCoeff(&best_model_);
  model_share_ = of_models.sum();
}

/// The first `learnt` of the priors are on trial. That must not blur the choice among the others,
/// however large a network's correction is.
Vector Regression::shares(std::span<const Prior> priors, Index learnt,
                          const std::vector<Sample>& samples) const {
  Vector found = learnt > 0 ? posterior(priors, joint_likelihood(samples, Use::kTrial)).shares
                            : Vector::Unit(std::ssize(priors), 0);
  if (auto others = found.tail(found.size() - learnt); others.size() > 1) {
    others = others.sum() *
             posterior(priors.subspan(learnt), joint_likelihood(samples, Use::kChoice)).shares;
  }
  return found;
}

std::vector<Likelihood> Regression::shift_likelihoods(const Matrix& free) const {
  // An error of calibration moves the best coefficients just as a shift would.
  const Index p = splits_[0].free.cols();
  Matrix design = Matrix::Zero(p * plan_.size(), free.cols() + plan_.channels);
  for (int j = 0; j < plan_.size() && !priors_.empty(); ++j) {
    Matrix covariance = inputs_.covariances[j];
    covariance.diagonal() *= 1 + 1e-9;
    design.block(j * p, 0, to_beta_.rows(), free.cols()) = to_beta_ * free;
    design.block(j * p, free.cols(), p, plan_.channels) =
        covariance.ldlt().solve(variance_[j] * leaks_[j].leftCols(plan_.channels));
  }
  std::vector<Likelihood> likelihoods;
  for (const Prior& prior : shiftable_priors(inputs_))
    likelihoods.push_back(likelihood_of_mean(prior, joint_likelihood(whole_, Use::kTrial), design));
  return likelihoods;
}

Matrix Regression::shape(int band, const Sample& sample) const {
  const Matrix& free = splits_[band].free;
  return free.transpose() * sample.covariance * free *
         (variance_[band] > 0 ? 1 / variance_[band] : 0);
}

Likelihood Regression::joint_likelihood(const std::vector<Sample>& samples, Use use) const {
  // Beams, and the signal's variance, make each band's leak differ a little from the shared one.
  constexpr double kOwnLeak = 0.3;
  std::vector<Likelihood> bands;
  for (int j = 0; j < plan_.size(); ++j) {
    const Split& split = splits_[j];
    const bool seen = samples[j].modes > 1e-3 && variance_[j] > 0;
    const Matrix projected = seen ? Matrix(split.free.transpose() * samples[j].covariance)
                                  : Matrix::Zero(split.free.cols(), split.free.rows());
    double variance = variance_[j] + (use == Use::kTrial ? judging_floor_ : 0);
    double modes = samples[j].modes;
    if (use == Use::kChoice && !models_.empty()) {
      variance += kLeniency * residual_of(models_[kUsualOutlook], j) * samples[j].modes /
                  static_cast<double>(split.free.cols());
    } else {
      modes *= std::sqrt(plan_.evenness[j]);  // the faintest signal-free maps are even, as noise is
    }
    const Matrix leak = variance_[j] * leaks_[j];  // the signal's variance is at most that
    bands.push_back(likelihood(projected * split.free, projected * split.reference,
                               seen ? modes / variance : 0, leak, kOwnLeak * leak));
  }
  return join_bands(bands, splits_[0].free.cols());
}

Likelihood Regression::local_likelihood(int band, const Matrix& covariance, const Vector& cross,
                                        double variance, double modes) const {
  // The same error spoils every neighbourhood, so it counts for more than its rms in each.
  constexpr double kLeakMargin = 3;
  return likelihood(covariance, cross, modes / variance, Matrix(cross.size(), 0),
                    kLeakMargin * std::min(variance, variance_[band]) * leaks_[band]);
}

Matrix Regression::coefficients(const std::vector<Sample>& samples) const {
  const Index p = splits_[0].free.cols();
  if (priors_.empty()) return Matrix::Zero(p, plan_.size());
  // Unless some use has a likelihood of its own, the fit itself gives the shares.
  const bool judged =
      ((judging_floor_ > 0 && learnt_ > 0) || !models_.empty()) && priors_.size() > 1;
  return posterior(priors_, joint_likelihood(samples, Use::kFit),
                   judged ? shares(priors_, learnt_, samples) : Vector())
      .beta.reshaped(p, plan_.size());
}

Vector Regression::coefficients_of(int band, const Vector& change) const {
  Vector beta = Vector::Zero(splits_[0].free.cols());
  beta.head(to_beta_.rows()) = to_beta_ * change;
  beta.segment(to_beta_.rows(), plan_.source_templates) =
      (*best_model())[band].to_templates * change;
  return beta;
}

double Regression::residual_share(int band) const {
  if (models_.empty() || !(variance_[band] > 0)) return 0;
  return residual_of(*best_model(), band) / variance_[band];
}

double Regression::residual_of(const SkyModel& model, int band) const {
  return std::min(variance_[band], model[band].whole.residual);
}

Vector Regression::weights(int band, const Vector& beta, const Matrix& covariance) const {
  Vector wanted = splits_[band].weights(beta);
  if (!restrictions_[band] || plan_.nulled.empty()) return wanted;
  const double ridge = 1e-9 * variance_[band];
  const Vector held = solve(*restrictions_[band], covariance, wanted, ridge);
  return plan_.partial(band) ? solve(plan_.split(band, held), covariance, held, ridge) : held;
}

std::vector<Matrix> fit_folds(const Regression& regression,
                              const std::vector<std::vector<Sample>>& samples) {
  std::vector<Matrix> result(samples.size());
  Progress progress("fitting");
  progress.update(0);
  std::mutex mutex;
  int done = 0;
  parallel_for(count(samples), [&](Index fold) {
    result[fold] = regression.coefficients(samples[fold]);
    const std::scoped_lock lock(mutex);
    progress.update(1.0 * ++done / count(samples));
  });
  return result;
}

Matrix fit_bands(const Plan& plan, const std::vector<Sample>& samples) {
  const Regression regression(plan, samples);
  const Matrix beta = regression.coefficients(samples);
  Matrix weights(plan.scale.rows(), plan.size());
  for (int j = 0; j < plan.size(); ++j)
    weights.col(j) = regression.weights(j, beta.col(j), samples[j].covariance);
  return weights;
}

}  // namespace skysift
