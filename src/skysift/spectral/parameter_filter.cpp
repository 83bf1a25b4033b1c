#include "skysift/spectral/parameter_filter.h"

#include <random>

namespace skysift {
namespace {

/// The rms of each mode of a field of unit variance.
Window parameter_prior(const Space& space) {
  Window rms(space.basis->lmax + 1);
  for (int ell = 0; ell < count(rms); ++ell) rms[ell] = std::pow(ell + 3, -2.5 / 2);
  const double area = space.basis->area;
  const double norm = std::sqrt(area / modes_in(rms, *space.basis));
  for (double& value : rms) value *= norm;
  return rms;
}

double inner(const Fields& a, const Fields& b) { return a.cwiseProduct(b).cast<double>().sum(); }

}  // namespace

ParameterFilter::ParameterFilter(Space space, const Fields& amplitudes, Mixing response,
                                 Eigen::ArrayXf weight)
    : space_(std::move(space)),
      amplitudes_(space_.maps(Spin::kTwo, amplitudes)),
      response_(std::move(response)),
      weight_(std::move(weight)),
      prior_(parameter_prior(space_)) {
  const int lmax = space_.basis->lmax;
  for (const Matrix& matrix : response_) transposed_.emplace_back(matrix.transpose());
  for (const Window& window : cosine_needlets(geometric_steps(*space_.basis, 8, 2), lmax)) {
    // A parameter's wave carries all of its emitter's larger scales to its own.
    const int centre = static_cast<int>(centre_of(window, *space_.basis));
    Mixing seen(lmax + 1, Matrix::Zero(kParameters, kEmitters));
    for (int ell = 0; ell <= lmax; ++ell) {
      for (int k = 0; k < kParameters; ++k)
        seen[ell](k, kEmitterOf.at(k)) = response_[std::max(ell, centre)].col(k).norm();
    }
    const Fields stokes = space_.maps(Spin::kTwo, space_.mix(seen, amplitudes));
    Fields power(stokes.rows(), kParameters);
    for (Index k = 0; k < kParameters; ++k)
      power.col(k) = stokes.middleCols(2 * k, 2).rowwise().squaredNorm().array() * weight_;
    const GridPtr grid = space_.grid->coarsened(count(window) - 1);
    // A needlet's tails reach bright places from afar.
    const double side = 3.0 / centre;
    const Fields around = space_.smoothed(power, side, *grid) +
                          0.3F * space_.smoothed(power, 2.5 * side, *grid) +
                          0.03F * space_.smoothed(power, 6 * side, *grid);
    octaves_.push_back({{grid, space_.basis}, window, around * square(prior_[centre])});
  }
}

Fields ParameterFilter::to_parameters(const Fields& unknowns) const {
  return space_.maps(Spin::kZero, unknowns * scatter_.asDiagonal(), prior_);
}

Fields ParameterFilter::moments(const Fields& parameters) const {
  Fields stokes(parameters.rows(), 2 * kParameters);
  for (Index k = 0; k < kParameters; ++k) {
    stokes.middleCols(2 * k, 2) =
        parameters.col(k).asDiagonal() * amplitudes_.middleCols(2L * kEmitterOf.at(k), 2);
  }
  return space_.modes(Spin::kTwo, stokes);
}

/// Weighs the data by their noise, and takes them back to maps of the moments.
Fields ParameterFilter::weighted(const Fields& data) const {
  Fields stokes = space_.maps(Spin::kTwo, data);
  stokes.array().colwise() *= weight_;
  return space_.maps(Spin::kTwo, space_.mix(transposed_, space_.modes(Spin::kTwo, stokes)));
}

/// The gradient of the likelihood. With `turned`, it is that for emitters polarized at 45 degrees
/// to the real ones, which has the same noise and no signal.
Fields ParameterFilter::pull(const Fields& weighted, bool turned) const {
  Fields along(weighted.rows(), kParameters);
  for (Index k = 0; k < kParameters; ++k) {
    const auto q = amplitudes_.col(2L * kEmitterOf.at(k)).array();
    const auto u = amplitudes_.col(2L * kEmitterOf.at(k) + 1).array();
    if (turned) {
      along.col(k) = q * weighted.col(2 * k + 1).array() - u * weighted.col(2 * k).array();
    } else {
      along.col(k) = q * weighted.col(2 * k).array() + u * weighted.col(2 * k + 1).array();
    }
  }
  return space_.modes(Spin::kZero, along, prior_) * scatter_.asDiagonal();
}

Fields ParameterFilter::curvature(const Fields& unknowns) const {
  return pull(weighted(space_.mix(response_, moments(to_parameters(unknowns)))));
}

/// Roughly solves the filter's equations, taking each octave in each place on its own.
Fields ParameterFilter::precondition(const Fields& unknowns) const {
  Fields sum = Fields::Zero(unknowns.rows(), kParameters);
  for (const auto& [space, window, curvature] : octaves_) {
    Fields maps = space.maps(Spin::kZero, unknowns, window);
    maps.array() /= 1 + (curvature * scatter_.cwiseAbs2().asDiagonal()).array();
    sum += space.modes(Spin::kZero, maps, window);
  }
  return sum;
}

Fields ParameterFilter::draw_unknowns() const {
  std::mt19937_64 random(space_.basis->size());
  std::normal_distribution<float> normal;
  return Fields::NullaryExpr(space_.basis->size(), kParameters, [&] { return normal(random); });
}

void ParameterFilter::measure_scatter(const Fields& data) {
  constexpr double kLargest = 4;
  constexpr double kPriorModes = 5;  // holds a scatter that the data cannot measure at the usual
  const auto power = [&](const Fields& pulled) {
    const Fields rough = precondition(pulled);
    Eigen::Vector2d by_emitter = Eigen::Vector2d::Zero();
    for (int k = 0; k < kParameters; ++k)
      by_emitter[kEmitterOf.at(k)] += rough.col(k).cast<double>().squaredNorm();
    return by_emitter;
  };
  scatter_.setOnes();
  const Eigen::Array2d of_usual = power(curvature(draw_unknowns()));
  const Fields moments = weighted(data);
  const Eigen::Array2d excess = power(pull(moments)) - power(pull(moments, true));
  const Eigen::Array2d variance = (excess.max(0) + kPriorModes) / (of_usual + kPriorModes);
  for (int k = 0; k < kParameters; ++k) {
    scatter_[k] = static_cast<float>(std::min(std::sqrt(variance[kEmitterOf.at(k)]), kLargest));
  }
}

/// By preconditioned conjugate gradients.
Fields ParameterFilter::parameters(const Fields& data) const {
  constexpr int kMostSteps = 20;
  constexpr double kTolerance = 1e-4;  // on the residual's power
  Fields residual = pull(weighted(data));
  Fields unknowns = Fields::Zero(residual.rows(), kParameters);
  Fields direction = precondition(residual);
  double power = inner(residual, direction);
  const double enough = kTolerance * power;
  for (int step = 0; step < kMostSteps && power > enough; ++step) {
    const Fields change = direction + curvature(direction);
    const auto length = static_cast<float>(power / inner(direction, change));
    unknowns += length * direction;
    residual -= length * change;
    const Fields rough = precondition(residual);
    const double before = std::exchange(power, inner(residual, rough));
    direction = rough + static_cast<float>(power / before) * direction;
  }
  return to_parameters(unknowns);
}

}  // namespace skysift
