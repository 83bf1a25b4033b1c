#include "skysift/spectral/spectral_fit.h"

#include <Eigen/Eigenvalues>

#include "skysift/core/log.h"
#include "skysift/core/statistics.h"
#include "skysift/methods/model.h"
#include "skysift/spectral/stokes_channels.h"

namespace skysift {
namespace {

/// The bands whose centres the fit reaches.
int bands_within(const Plan& plan, int lmax) {
  return static_cast<int>((plan.ell.array() < lmax).count());
}

/// The inverse of a covariance among a band's signal-free maps, as a matrix on the channels.
Matrix signal_free_precision(const Plan& plan, int band, const Matrix& covariance) {
  constexpr double kRounding = 1e-11;
  const Matrix free = plan.split(band).free;
  Matrix own = free.transpose() * covariance * free;
  own.diagonal().array() += kRounding * own.trace() + 1e-100;
  return free * own.llt().solve(free.transpose());
}

/// The Wiener filter (emitters x channels) for a band's amplitudes. It rests on a model, since the
/// measured covariance would cancel an emitter whose spectrum is slightly off.
Matrix amplitude_filter(const Plan& plan, int band, const Sample& sample) {
  constexpr int kSteps = 50;
  const MomentExpansion expansion(plan);
  Library library{Matrix(plan.channels, kEmitters + kParameters), spectral_doubt(plan)};
  library.spectra << expansion.spectra, expansion.first.colwise().normalized();
  const Index laws = library.spectra.cols();
  const Vector powers = BandModel(plan, library, band, {true, 1, 1}, 0)
                            .explain(sample, {}, Vector::Zero(laws + plan.channels), kSteps)
                            .powers;
  const Matrix emitters =
      expansion.spectra * powers.head(kEmitters).asDiagonal() * expansion.spectra.transpose();
  Matrix model = emitters;
  model.diagonal() +=
      powers.tail(plan.channels) + emitters.diagonal().cwiseProduct(library.doubt.cwiseAbs2());
  return powers.head(kEmitters).asDiagonal() * expansion.spectra.transpose() *
         signal_free_precision(plan, band, model);
}

/// The expansion whose amplitudes are what `filter` measures, and whose parameters the data measure
/// independently.
MomentExpansion suited_expansion(const Plan& plan, const Matrix& filter, const Matrix& precision) {
  Matrix pivots = filter.transpose();
  pivots *= (filter * MomentExpansion(plan).spectra).diagonal().cwiseInverse().asDiagonal();
  if (!pivots.allFinite()) pivots = {};
  const Matrix dust = MomentExpansion(plan, pivots).first.leftCols(2);
  Eigen::Matrix3d axes = Eigen::Matrix3d::Identity();
  axes.topLeftCorner(2, 2) =
      Eigen::SelfAdjointEigenSolver<Matrix>(dust.transpose() * precision * dust).eigenvectors();
  return MomentExpansion(plan, pivots, axes);
}

}  // namespace

bool SpectralFit::suits(const PreparedSky& sky) {
  constexpr int kLeastBands = 2;
  return fittable_channels(sky) > 1 + kEmitters &&
         bands_within(sky.plan(), fit_lmax(sky.stack())) >= kLeastBands;
}

SpectralFit::SpectralFit(const PreparedSky& sky, Filters filters)
    : filters_(filters), space_(fit_space(sky.stack())) {
  constexpr int kRounds = 1;
  const Stack& stack = sky.stack();
  const int lmax = space_.basis->lmax;
  const Fields inside = space_.smoothed(laid_on_grid(stack, stack.observed, *space_.grid).matrix(),
                                        12.0 / lmax, *space_.grid);
  seen_ = (2 * inside.array() - 1).max(0).min(1).square().square();
  weight_ = seen_ * laid_on_grid(stack, stack.weight, *space_.grid);

  const Fields channels = signal_free_channels(sky, space_);
  Fields varying = Fields::Zero(channels.rows(), channels.cols());
  Progress progress("fitting the spectra");
  // Each round weighs the data by what the one before left unexplained.
  for (int round = 0; round <= kRounds; ++round) {
    progress.update(round / (kRounds + 1.0));
    const Fields rest = channels - varying;
    if (round == 0 || filters == Filters::kEachRound) choose_filters(sky, rest);
    weigh_pixels(space_.mix(to_data_, rest));
    const Fields data = space_.mix(to_data_, channels - second_moments(channels));
    filter_.emplace(space_, space_.mix(to_amplitudes_, rest), response_, weight_);
    filter_->measure_scatter(data);
    if (round == kRounds) break;
    parameters_ = filter_->parameters(data);
    varying = space_.mix(from_first_, filter_->moments(parameters_)) + second_moments(channels);
  }
}

/// Of one mode, E and B alike, where the weight is 1.
std::vector<Sample> SpectralFit::band_covariances(const Plan& plan, const Fields& channels) const {
  const Basis& basis = *space_.basis;
  Fields maps = space_.maps(Spin::kTwo, channels);
  maps.array().colwise() *= weight_.sqrt();
  const Fields modes = space_.modes(Spin::kTwo, maps);
  double covered = 0;
  for (const Ring& ring : space_.grid->rings())
    covered += ring.area * weight_.segment(ring.first, ring.count).sum();
  covered /= basis.area;
  std::vector<Sample> samples(bands_within(plan, basis.lmax));
  parallel_for(count(samples), [&](Index j) {
    Window window = plan.windows[j];
    window.resize(basis.lmax + 1);
    std::vector<Index> within;
    Vector factor(basis.size());
    for (Index k = 0; k < basis.size(); ++k) {
      if (basis.ell[k] < 2 || basis.ell[k] > basis.lmax || window[basis.ell[k]] == 0) continue;
      within.push_back(k);
      factor[k] = window[basis.ell[k]];
    }
    Matrix sum = Matrix::Zero(plan.channels, plan.channels);
    for (const Index part : {0, 1}) {
      const Matrix values = factor(within).asDiagonal() *
                            modes(within, Eigen::seqN(part, plan.channels, 2)).cast<double>();
      sum += values.transpose() * values;
    }
    const double modes_seen = 2 * modes_in(window, basis) * covered;
    samples[j] = {sum / modes_seen, modes_seen};
  });
  return samples;
}

/// Sharp steps from band to band would spread the Galactic plane over the sky.
Mixing SpectralFit::tabulate(const Plan& plan, const std::vector<Matrix>& by_band) const {
  const int lmax = space_.basis->lmax;
  const Matrix shares =
      interpolation(plan.ell.head(count(by_band)), Vector::LinSpaced(lmax + 1, 0, lmax));
  Mixing by_ell(lmax + 1, Matrix::Zero(by_band[0].rows(), by_band[0].cols()));
  for (int ell = 2; ell <= lmax; ++ell) {
    for (int j = 0; j < count(by_band); ++j) by_ell[ell] += shares(ell, j) * by_band[j];
  }
  return by_ell;
}

/// The noise that the moments are measured against is all that the channels hold. So the fit is
/// blind to the emitters' mean spectra, to errors of calibration and to any further foreground.
void SpectralFit::choose_filters(const PreparedSky& sky, const Fields& channels) {
  const Plan& plan = sky.plan();
  const int lmax = space_.basis->lmax;
  std::vector<Matrix> filters;
  std::vector<Matrix> precisions;
  for (const Sample& sample : band_covariances(plan, channels)) {
    filters.push_back(amplitude_filter(plan, count(filters), sample));
    precisions.push_back(signal_free_precision(plan, count(precisions), sample.covariance));
  }
  // The second moments keep the parameters that they were made with.
  if (!expansion_) expansion_ = suited_expansion(plan, filters[1], precisions[1]);
  const MomentExpansion& expansion = *expansion_;
  to_amplitudes_ = tabulate(plan, filters);
  to_data_ = tabulate(plan, precisions);
  response_ = from_first_ = from_second_ = Mixing(lmax + 1);
  for (int ell = 0; ell <= lmax; ++ell) {
    // A moment must not show in its own amplitude, or their noises would look like a parameter.
    Matrix first = expansion.first;
    for (int k = 0; k < kParameters; ++k) {
      const auto filter = to_amplitudes_[ell].row(kEmitterOf.at(k));
      const auto spectrum = expansion.spectra.col(kEmitterOf.at(k));
      if (filter.dot(spectrum) > 0)
        first.col(k) -= spectrum * (filter.dot(first.col(k)) / filter.dot(spectrum));
    }
    const double beam = sky.stack().beam[ell];
    const double fade = square(std::sin(kPi / 2 * std::min(1.0, 5.0 * (lmax + 1 - ell) / lmax)));
    from_first_[ell] = fade * beam * first;
    from_second_[ell] = fade * beam * expansion.second;
    to_amplitudes_[ell] *= fade / beam;
    const Matrix pulled = beam * first.transpose() * to_data_[ell];
    const Matrix information = pulled * first * beam;
    const Matrix ridge = (1e-9 * information.trace() + 1e-100) * Matrix::Identity(3, 3);
    const Matrix whiten =
        fade * Eigen::SelfAdjointEigenSolver<Matrix>(information + ridge).operatorInverseSqrt();
    to_data_[ell] = whiten * pulled;
    response_[ell] = whiten * information;
  }
}

/// Noisy places count for less, as do those that the model cannot describe.
void SpectralFit::weigh_pixels(const Fields& unexplained) {
  constexpr double kWidth = 20;  // over lmax, which takes in some hundred modes
  // Times the typical variance, below which all places count alike.
  const float tolerated = filters_ == Filters::kOnce ? 0.5F : 3;
  Fields sums(seen_.size(), 2);
  sums << space_.maps(Spin::kTwo, unexplained).rowwise().squaredNorm().array() * seen_, seen_;
  sums = space_.smoothed(sums, kWidth / space_.basis->lmax, *space_.grid);
  const Eigen::ArrayXf variance = sums.col(0).array().abs() / sums.col(1).array().max(1e-3F);
  const float typical = weight_.sum() / (weight_ / variance.max(1e-30F)).sum();
  weight_ = seen_ * typical / variance.max(tolerated * typical + 1e-30F);
}

Fields SpectralFit::second_moments(const Fields& channels) const {
  if (parameters_.size() == 0) return Fields::Zero(channels.rows(), channels.cols());
  const Fields amplitudes = space_.maps(Spin::kTwo, space_.mix(to_amplitudes_, channels));
  Fields stokes(amplitudes.rows(), 2 * kPairs.size());
  for (Index pair = 0; pair < count(kPairs); ++pair) {
    const auto [k, l] = kPairs.at(pair);
    stokes.middleCols(2 * pair, 2) =
        parameters_.col(k).cwiseProduct(parameters_.col(l)).asDiagonal() *
        amplitudes.middleCols(2L * kEmitterOf.at(k), 2);
  }
  return space_.mix(from_second_, space_.modes(Spin::kTwo, stokes));
}

void SpectralFit::subtract_from(PreparedSky& sky) const {
  const Fields channels = signal_free_channels(sky, space_);
  const Fields second = second_moments(channels);
  const Fields parameters = filter_->parameters(space_.mix(to_data_, channels - second));
  const Fields varying = second + space_.mix(from_first_, filter_->moments(parameters));
  const auto modes = as_stack_modes(sky, space_, space_.maps(Spin::kTwo, varying));
  for (const int field : {0, 1}) sky.subtract(field, modes.at(field));
}

Json SpectralFit::findings() const {
  return {{"dust", filter_->scatter()[0]}, {"synchrotron", filter_->scatter()[2]}};
}

}  // namespace skysift
