#include "skysift/learn/recipes/survey_recipe.h"

#include <Eigen/Cholesky>

#include "skysift/core/quadrature.h"
#include "skysift/core/statistics.h"
#include "skysift/methods/priors.h"

namespace skysift {
namespace {

/// The inverse of a band's usual covariance among its signal-free maps, as a matrix on the
/// channels. Each patch is scaled to the usual size first (Tyler 1987), lest a few bright ones
/// decide.
Matrix usual_precision(const Model& model, const Plan& plan, int band,
                       const std::vector<Seen>& seen) {
  constexpr int kPasses = 4;
  Vector scale = plan.scale.col(band);
  for (int i = 0; i < plan.channels; ++i) {
    if (plan.ell[band] > model.reach.at(i)) scale[i] = 0;
  }
  if ((scale.array() > 0).count() <= count(plan.shared))
    return Matrix::Zero(plan.channels, plan.channels);
  const Matrix free = make_split(plan.shared, scale).free;
  const Matrix identity = Matrix::Identity(free.cols(), free.cols());
  Matrix precision = identity;
  for (int pass = 0; pass < kPasses; ++pass) {
    Matrix sum = 0 * identity;
    std::vector<double> sizes;
    for (const Seen& one : seen) {
      const Matrix own = free.transpose() * one.data[band].covariance * free;
      sizes.push_back(own.cwiseProduct(precision).sum() + 1e-200);
      sum += own / sizes.back();
    }
    sum.diagonal().array() += 1e-12 * sum.trace() + 1e-200;
    precision = sum.llt().solve(identity) * (count(seen) / median(sizes));
  }
  return free * precision * free.transpose();
}

/// For each band in turn, the matched filters (channels x maps) of the first few foregrounds that
/// the channels can tell from the signal and from each other.
Matrix matched_filters(const Model& model, const Tile& tile, const std::vector<Seen>& seen) {
  constexpr Index kMostMaps = 4;
  constexpr double kDistinct = 1e-4;
  const Plan& plan = tile.plan;
  std::vector<Matrix> precisions;
  Matrix information = Matrix::Zero(plan.channels, plan.channels);
  for (int j = 0; j < plan.size(); ++j) {
    const double beam = tile.stack.beam[static_cast<int>(plan.ell[j])];
    precisions.emplace_back(beam * usual_precision(model, plan, j, seen));
    information += seen[0].data[j].modes * beam * precisions[j];
  }
  std::vector<Bandpass> bandpasses;
  for (const auto& bandpass : plan.bandpasses) bandpasses.push_back(bandpass.value());
  Matrix spectra(plan.channels, 0);
  for (const char* name : {"radio", "y", "cib", "dust_dbeta", "sync", "cmb"}) {
    Vector spectrum = Spectrum(name).response(bandpasses);
    const double alone = spectrum.cwiseAbs2().dot(information.diagonal());
    const double whole = spectrum.dot(information * spectrum);
    spectrum -= spectra * (spectra.transpose() * (information * spectrum));
    const double own = spectrum.dot(information * spectrum);
    if (spectra.cols() == kMostMaps || !(own > kDistinct * whole && whole > 1e-9 * alone)) continue;
    spectra.conservativeResize(Eigen::NoChange, spectra.cols() + 1);
    spectra.rightCols(1) = spectrum / std::sqrt(own);
  }
  if (spectra.cols() == 0)
    refuse("too few channels resolve the tiles for a network to see anything");
  Matrix filters(plan.channels, plan.size() * spectra.cols());
  for (int j = 0; j < plan.size(); ++j)
    filters.middleCols(j * spectra.cols(), spectra.cols()) = precisions[j] * spectra;
  return filters;
}

/// The usual rms of each band's residual. Most of the beam is left out, so that scales which it has
/// erased count for little.
std::vector<double> residual_profile(const Tile& tile, const std::vector<Seen>& seen,
                                     const std::vector<Matrix>& best) {
  constexpr double kLeastBeam = 0.2;
  std::vector<double> profile;
  for (int j = 0; j < tile.plan.size(); ++j) {
    std::vector<double> powers(seen.size());
    for (size_t i = 0; i < seen.size(); ++i)
      powers[i] = best[i].col(j).dot(seen[i].foregrounds[j].covariance * best[i].col(j));
    const double beam = tile.stack.beam[static_cast<int>(tile.plan.ell[j])];
    profile.push_back(std::sqrt(std::max(median(powers), 1e-100)) / std::max(beam, kLeastBeam));
  }
  const double largest = std::ranges::max(profile);
  for (double& value : profile) value = std::max(value / largest, 1e-6);
  return profile;
}

/// The model's profile at each multipole, to a power.
Window profile_window(const Model& model, const Basis& basis, double power) {
  const std::vector<double> log_ell = to_list(model.options.prior->ell.array().log());
  std::vector<double> logarithm;
  for (const double value : model.profile) logarithm.push_back(power * std::log(value));
  Window window(basis.lmax + 1);
  for (int ell = 1; ell <= basis.lmax; ++ell)
    window[ell] = std::exp(interpolate(log_ell, logarithm, std::log(ell)));
  return window;
}

}  // namespace

void SurveyRecipe::summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const {
  // A tile whose maps differ by this little from the usual is familiar, however alike the
  // simulated ones are.
  constexpr double kLeastSpread = 0.1;
  if (model.polarized) add_layers(seen);
  const std::vector<Matrix> best = learn_weights(model, tile, seen);
  Matrix weights = model.options.prior->mean;
  if (model.polarized) {
    model.axes = principal_axes(tile, seen);
  } else {
    model.axes = matched_filters(model, tile, seen);
    model.profile = residual_profile(tile, seen, best);
    weights *= Vector::Map(model.profile.data(), count(model.profile)).cwiseInverse().asDiagonal();
  }
  learn_scales(model, tile, seen, [&](const Calibration&) { return weights; });
  model.context.col(1) = model.context.col(1).cwiseMax(kLeastSpread);
}

Calibration SurveyRecipe::describe(const Model& model, const Tile& tile,
                                   const std::vector<Sample>& samples) const {
  Calibration result = calibrate_maps(model, tile, samples);
  result.weights = mean_weights(*model.options.prior, tile.plan.ell);
  return result;
}

Modes SurveyRecipe::target(const Model& model, const Known& known,
                           const Calibration& calibration) const {
  const Basis& basis = *known.tile.stack.basis;
  if (!model.matched()) return PatchRecipe::target(model, known, calibration);
  // The ILC will find the best weights itself, so the network need not learn to.
  Calibration own = calibration;
  own.weights =
      best_weights(known.tile.plan, band_samples(known.foregrounds, known.tile.plan.windows));
  const Modes residual = PatchRecipe::target(model, known, own);
  Modes evened(residual.size());
  add_filtered(evened, residual, basis, profile_window(model, basis, -1));
  return evened;
}

void SurveyRecipe::complete(Map& prediction, const Model& model, const Tile& tile,
                            const Calibration& /*calibration*/, bool /*tiled*/) const {
  if (!model.matched()) return;
  const Grid& grid = *tile.stack.grid;
  const Basis& basis = *tile.stack.basis;
  prediction =
      grid.to_map(grid.to_modes(prediction, basis), basis, profile_window(model, basis, 1));
}

void SurveyRecipe::offer(PreparedSky& sky, const Model& /*model*/, const Map& correction,
                         bool /*tiled*/) const {
  const Stack& stack = sky.stack();
  Map change(correction.size());
  array(change) = -array(correction);
  Modes modes = std::move(analyse_well(*stack.grid, Spin::kZero, {change}, *stack.basis)[0]);
  sky.add_network(std::move(modes), Pixels(std::move(change)));
}

}  // namespace skysift
