#include "skysift/learn/recipes/unet_recipes.h"

#include "skysift/core/statistics.h"

namespace skysift {
namespace {

Matrix pixel_covariance(const std::vector<Sample>& samples, const Tile& tile) {
  Matrix sum = Matrix::Zero(samples[0].covariance.rows(), samples[0].covariance.cols());
  for (const Sample& sample : samples)
    sum += sample.modes * sample.covariance / tile.stack.grid->area();
  return sum;
}

/// The textbook ILC's weights for one covariance.
Vector plain_weights(const Plan& plan, const Matrix& covariance) {
  return solve(plan.split(0), covariance, Vector::Zero(covariance.rows()));
}

/// The split whose free maps are each channel less the ILC's estimate of it.
Split paper_split(const Plan& plan, const Vector& weights) {
  if (plan.shared.size() > 1) return {weights, plan.split(0).free};
  return {weights, Matrix::Identity(weights.size(), weights.size()) -
                       weights * plan.shared[0].response.transpose()};
}

/// Whitens the inputs, which `maps` makes of the channels given the ILC's weights, and scales the
/// target, which is what those weights make of the part `predicted`.
void scale_unet(Model& model, const Tile& tile, const std::vector<Seen>& seen,
                const std::function<Matrix(const Vector&)>& maps,
                std::vector<Sample> Seen::* predicted) {
  Matrix inputs;
  std::vector<double> targets;
  for (const Seen& one : seen) {
    const Matrix data = pixel_covariance(one.data, tile);
    const Vector weights = plain_weights(tile.plan, data);
    const Matrix free = maps(weights);
    if (inputs.size() == 0) inputs.setZero(free.cols(), free.cols());
    inputs += free.transpose() * data * free / count(seen);
    targets.push_back(weights.dot(pixel_covariance(one.*predicted, tile) * weights));
  }
  model.whitening = whiten_blocks(inputs);
  model.residual_scale = std::sqrt(std::max(median(targets), 1e-60));
}

}  // namespace

Regimen PaperRecipe::regimen(const Model& model) const {
  // The paper divides each patch by its own error for B modes only.
  return {true, 32, 5, 32, 128, model.options.field == Field::kB};
}

void PaperRecipe::summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const {
  const auto maps = [&](const Vector& weights) { return paper_split(tile.plan, weights).free; };
  scale_unet(model, tile, seen, maps, &Seen::foregrounds);
}

Calibration PaperRecipe::calibrate(const Model& model, const Tile& tile,
                                   const Vector& weights) const {
  return {weights.size() > 0 ? weights
                             : plain_weights(tile.plan, pixel_covariance(tile.samples(), tile)),
          model.whitening,
          {},
          model.residual_scale};
}

NetworkInput PaperRecipe::input(const Model& /*model*/, const Tile& tile,
                                const Calibration& calibration) const {
  return SignalFreeInput(SignalFree(tile.stack, paper_split(tile.plan, calibration.weights)),
                         calibration.whitening);
}

void PaperRecipe::correct(Map& estimate, const Map& correction) const {
  array(estimate) -= array(correction);
}

void DirectRecipe::summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const {
  const Index n = tile.plan.channels;
  scale_unet(
      model, tile, seen, [n](const Vector&) -> Matrix { return Matrix::Identity(n, n); },
      &Seen::data);
}

Calibration DirectRecipe::calibrate(const Model& model, const Tile& tile,
                                    const Vector& /*weights*/) const {
  return PaperRecipe::calibrate(model, tile, Vector::Zero(tile.plan.channels));
}

NetworkInput DirectRecipe::input(const Model& /*model*/, const Tile& tile,
                                 const Calibration& calibration) const {
  return DirectInput(tile.stack, calibration.whitening);
}

Modes DirectRecipe::target(const Model& /*model*/, const Known& known,
                           const Calibration& /*calibration*/) const {
  Modes residual = known.signal;  // of an estimate that is zero
  array(residual) *= -1;
  return residual;
}

void DirectRecipe::correct(Map& estimate, const Map& correction) const {
  array(estimate) = -array(correction);
}

}  // namespace skysift
