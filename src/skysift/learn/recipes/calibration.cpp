#include "skysift/learn/recipes/calibration.h"

#include <Eigen/Cholesky>

namespace skysift {
namespace {

int scale_count(const Model& model) { return model.polarized ? 2 * kScales : kScales; }

/// The network's bands, at a fraction `k` of the Nyquist frequency. The first three sum to 1. Those
/// of Q and U single out the top octave, where often one foreground alone is left, and keep one
/// map whole, because spectra vary pixel by pixel in it.
double scale_response(int scale, double k) {
  const auto smooth = [&](double sigma_pixels) {
    return std::exp(-square(kPi * k * sigma_pixels) / 2);
  };
  const auto below_top = [&] { return std::exp(-square(square(square(k / 0.7)))); };
  switch (scale) {
    case 0:
      return 1 - smooth(1.5);
    case 1:
      return smooth(1.5) - smooth(5);
    case 2:
      return k > 0 ? smooth(5) : 0;
    case 3:
      return 1 - below_top();
    case 4:
      return (1 - smooth(1.5)) * below_top();
    default:
      return 1;
  }
}

Matrix cholesky_factor(Matrix covariance) {
  covariance.diagonal().array() += 1e-13 * covariance.trace() + 1e-200;
  return covariance.llt().matrixL();
}

}  // namespace

Window scale_window(int scale, const Grid& grid) {
  thread_local std::map<std::pair<int, double>, Window> made;  // every tile asks for the same few
  Window& window = made[{scale, grid.pixel_size()}];
  for (int ell = count(window); ell <= grid.lmax(); ++ell)
    window.push_back(scale_response(scale, ell * grid.pixel_size() / kPi));
  return window;
}

Vector Calibration::flatten() const {
  Vector numbers(1 + whitening.size() + context.size() + weights.size());
  numbers << unit, whitening.reshaped(), context, weights.reshaped();
  return numbers;
}

Calibration Calibration::unflatten(const Vector& numbers, const Model& model) {
  const Index channels = count(model.instrument.at("freq_ghz"));
  const Index fixed = 1 + model.whitening.size() + model.context.rows();
  if (numbers.size() <= fixed || (numbers.size() - fixed) % channels != 0)
    refuse("the saved weights are for another model");
  return {numbers.tail(numbers.size() - fixed).reshaped(channels, Eigen::AutoSize),
          numbers.segment(1, model.whitening.size())
              .reshaped(model.whitening.rows(), model.whitening.cols()),
          numbers.segment(1 + model.whitening.size(), model.context.rows()), numbers[0]};
}

Matrix scale_covariances(const Model& model, const Tile& tile, const std::vector<Sample>& samples) {
  const Index p = model.axes_in(0).cols();
  const double pixel = model.tile_pixel_arcmin * kArcmin;
  const double area = static_cast<double>(tile.stack.basis->size()) * square(pixel);
  Matrix result = Matrix::Zero(p, p * scale_count(model));
  for (int j = 0; j < tile.plan.size(); ++j) {
    const Matrix axes = model.axes_in(j);
    const Matrix per_pixel =
        axes.transpose() * samples[j].covariance * axes * samples[j].modes / area;
    for (int scale = 0; scale < scale_count(model); ++scale) {
      result.middleCols(scale * p, p) +=
          square(scale_response(scale, tile.plan.ell[j] * pixel / kPi)) * per_pixel;
    }
  }
  return result;
}

Matrix whiten_blocks(const Matrix& covariances) {
  const Index p = covariances.rows();
  Matrix result(p, covariances.cols());
  for (Index first = 0; first < result.cols(); first += p) {
    result.middleCols(first, p) = cholesky_factor(covariances.middleCols(first, p))
                                      .triangularView<Eigen::Lower>()
                                      .solve(Matrix::Identity(p, p));
  }
  return result;
}

Calibration calibrate_maps(const Model& model, const Tile& tile,
                           const std::vector<Sample>& samples) {
  const Matrix covariances = scale_covariances(model, tile, samples);
  const Index p = covariances.rows();
  Calibration result;
  // A tile's own whitening follows foregrounds whose spectra change from sky to sky. In Q and U the
  // ratios between maps are themselves the clue, so there only the amplitude is the tile's own.
  result.whitening = model.polarized
                         ? Matrix(model.whitening / std::sqrt(covariances(0, 0) + 1e-200))
                         : whiten_blocks(covariances);

  std::vector<double> context;
  double faintest = 0;
  const double amplitude = cholesky_factor(covariances.leftCols(p))(p - 1, p - 1);
  for (int scale = 0; scale < kScales; ++scale) {
    const Matrix factor = cholesky_factor(covariances.middleCols(scale * p, p));
    for (Index i = 0; i < p; ++i) {
      context.push_back(std::log(factor(i, i) / (scale == 0 && i == p - 1 ? 1 : amplitude)));
      for (Index j = 0; j < i; ++j) context.push_back(factor(i, j) / factor(j, j));
    }
    faintest += 1 / square(result.whitening(p - 1, scale * p + p - 1));
  }
  result.context = Vector::Map(context.data(), count(context));
  result.unit = std::sqrt(faintest) * model.residual_scale;
  return result;
}

}  // namespace skysift
