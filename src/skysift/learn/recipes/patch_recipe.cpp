#include "skysift/learn/recipes/patch_recipe.h"

#include <Eigen/Eigenvalues>

#include "skysift/core/statistics.h"
#include "skysift/learn/variations.h"
#include "skysift/methods/priors.h"
#include "skysift/methods/regression.h"

namespace skysift {
namespace {

/// Bands with this many modes for each weight may inform the first linear estimate: fitting to
/// them costs about a thousandth of their signal.
constexpr double kModesPerWeight = 800;

/// Weights from the prior and the bands that have modes to spare. Polarized tiles keep the prior's:
/// their network reads the local spectra better than a fit does.
Matrix pilot_weights(const Model& model, Plan plan, std::vector<Sample> samples) {
  const double needed = kModesPerWeight * static_cast<double>(model.axes.cols());
  for (Sample& sample : samples) {
    if (sample.modes < needed) sample.modes = 0;
  }
  if (model.polarized || std::ranges::max(samples, {}, &Sample::modes).modes == 0)
    return mean_weights(*model.options.prior, plan.ell);
  plan.options.prior = model.options.prior;
  return fit_bands(plan, samples);
}

/// Applies weights in the bands of the model's prior: as the top hats that the network was trained
/// with where the sky is one tile, and smoothly where it is more.
Modes combine_as_prior(const Model& model, const Stack& stack, const Matrix& weights, bool tiled) {
  if (tiled) return combine_smoothly(stack, model.options.prior->ell.head(weights.cols()), weights);
  const Bands bands = top_hats(model.edges, stack.basis->lmax);
  return combine_bands(stack, bands, weights.leftCols(count(bands)));
}

}  // namespace

Regimen PatchRecipe::regimen(const Model& model) const {
  if (model.polarized) return {false, 24, 3, 2, model.tile_side};  // B needs all of it
  return {false, 24, 3, 8, 48};
}

void PatchRecipe::add_layers(std::vector<Seen>& seen) {
  const std::vector<Seen> single = seen;
  const auto power = [](const Seen& one) {
    return one.foregrounds.back().covariance.trace() + 1e-200;
  };
  std::mt19937_64 random(seen.size());
  for (Seen& front : seen) {
    const Seen& back = single[random() % single.size()];
    const double factor = square(std::tan(draw_layer_angle(random))) * power(front) / power(back);
    for (size_t j = 0; j < front.data.size(); ++j) {
      front.data[j].covariance += factor * back.foregrounds[j].covariance;
      front.foregrounds[j].covariance += factor * back.foregrounds[j].covariance;
    }
  }
}

Matrix PatchRecipe::best_weights(Plan plan, const std::vector<Sample>& foregrounds) {
  plan.response_error.setZero();  // the truth shows the best weights, whatever the calibration
  plan.options.prior.reset();
  return fit_bands(plan, foregrounds);
}

std::vector<Matrix> PatchRecipe::learn_weights(Model& model, const Tile& tile,
                                               const std::vector<Seen>& seen) {
  std::vector<Matrix> best(seen.size());
  parallel_for(count(seen),
               [&](Index i) { best[i] = best_weights(tile.plan, seen[i].foregrounds); });
  model.options.prior = learn_prior(tile.plan.ell, best);
  return best;
}

Matrix PatchRecipe::principal_axes(const Tile& tile, const std::vector<Seen>& seen) {
  const Matrix free = tile.plan.split(0).free;
  Matrix shape = Matrix::Zero(free.cols(), free.cols());
  for (const Seen& one : seen) {
    const Matrix covariance =
        free.transpose() * one.data[std::max(0, tile.plan.size() - 3)].covariance * free;
    shape += covariance / (covariance.trace() + 1e-200);
  }
  return free * Eigen::SelfAdjointEigenSolver<Matrix>(shape).eigenvectors().rowwise().reverse();
}

void PatchRecipe::learn_scales(Model& model, const Tile& tile, const std::vector<Seen>& seen,
                               const std::function<Matrix(const Calibration&)>& target) const {
  Matrix typical;
  for (const Seen& one : seen) {
    const Matrix covariances = scale_covariances(model, tile, one.data);
    if (typical.size() == 0) typical.setZero(covariances.rows(), covariances.cols());
    typical += covariances / ((covariances(0, 0) + 1e-200) * count(seen));
  }
  model.whitening = whiten_blocks(typical);

  std::vector<Calibration> calibrations(seen.size());
  std::vector<double> residuals(seen.size());
  parallel_for(count(seen), [&](Index i) {
    calibrations[i] = describe(model, tile, seen[i].data);
    const Matrix weights = target(calibrations[i]);
    for (int j = 0; j < tile.plan.size(); ++j) {
      const Sample& band = seen[i].foregrounds[j];
      residuals[i] += band.modes * weights.col(j).dot(band.covariance * weights.col(j)) /
                      (tile.stack.grid->area() * square(calibrations[i].unit));
    }
  });
  model.residual_scale = std::sqrt(std::max(median(residuals), 1e-30));
  Matrix contexts(calibrations[0].context.size(), count(seen));
  for (int i = 0; i < count(seen); ++i) contexts.col(i) = calibrations[i].context;
  const Vector mean = contexts.rowwise().mean();
  model.context.resize(mean.size(), 2);
  model.context << mean,
      ((contexts.colwise() - mean).rowwise().norm() / std::sqrt(count(seen))).cwiseMax(1e-4);
}

void PatchRecipe::summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const {
  if (model.polarized) add_layers(seen);
  learn_weights(model, tile, seen);
  model.axes = principal_axes(tile, seen);
  learn_scales(model, tile, seen, [](const Calibration& own) { return own.weights; });
}

Calibration PatchRecipe::describe(const Model& model, const Tile& tile,
                                  const std::vector<Sample>& samples) const {
  Calibration result = calibrate_maps(model, tile, samples);
  result.weights = pilot_weights(model, tile.plan, samples);
  const Index p = model.axes.cols();
  for (const double k : {0.25, 0.6}) {  // of the Nyquist frequency
    const double ell = kPi * k / (model.tile_pixel_arcmin * kArcmin);
    Index band = 0;
    (tile.plan.ell.array() / ell).log().abs().minCoeff(&band);
    result.context.conservativeResize(result.context.size() + p);
    result.context.tail(p) = (model.axes.transpose() * result.weights.col(band))
                                 .cwiseQuotient(model.axes.colwise().squaredNorm().transpose());
  }
  return result;
}

Calibration PatchRecipe::calibrate(const Model& model, const Tile& tile,
                                   const Vector& /*weights*/) const {
  Calibration result = describe(model, tile, tile.samples());
  result.context = (result.context - model.context.col(0)).cwiseQuotient(model.context.col(1));
  return result;
}

NetworkInput PatchRecipe::input(const Model& model, const Tile& tile,
                                const Calibration& calibration) const {
  std::vector<Matrix> axes(model.matched() ? tile.plan.size() : 1);
  for (int j = 0; j < count(axes); ++j) axes[j] = model.axes_in(j);
  return SignalFreeInput(SignalFree(tile.stack, tile.plan.windows, axes, tile.stokes), model,
                         calibration, tile.hits.values);
}

/// The tile's own weights differ from the prior's by a signal-free map, which goes with it.
void PatchRecipe::complete(Map& prediction, const Model& model, const Tile& tile,
                           const Calibration& calibration, bool tiled) const {
  if (model.polarized) return;
  Modes change = combine_as_prior(
      model, tile.stack, model.options.prior->mean.leftCols(tile.plan.size()) - calibration.weights,
      tiled);
  change[0] = 0;
  const Map map = tile.stack.grid->to_map(change, *tile.stack.basis);
  array(prediction) += array(map);
}

void PatchRecipe::offer(PreparedSky& sky, const Model& model, const Map& correction,
                        bool tiled) const {
  const Stack& stack = sky.stack();
  Modes modes = combine_as_prior(model, stack, model.options.prior->mean, tiled);
  Map pixels;
  if (!stack.pixels.empty() && stack.grid->curved()) {
    pixels = stack.to_map(
        modes, mean_weights(*model.options.prior, Vector::Constant(1, stack.basis->lmax)));
    array(pixels) -= array(correction);
  }
  const Modes removed = analyse_well(*stack.grid, Spin::kZero, {correction}, *stack.basis)[0];
  array(modes) -= array(removed);
  sky.add_network(std::move(modes), Pixels(std::move(pixels)), model.options.prior->mean.col(0));
}

}  // namespace skysift
