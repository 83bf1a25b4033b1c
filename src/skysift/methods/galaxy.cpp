#include "skysift/methods/galaxy.h"

#include <Eigen/Cholesky>

#include "skysift/methods/priors.h"
#include "skysift/physics/emission.h"

namespace skysift {
namespace {

constexpr int kSkies = 48;
constexpr double kCalibrationRms = 0.01;  // of the signal

/// A value between `low` and `high` for each sky and parameter, spread evenly and always the same.
double spread(int sky, int parameter, double low, double high) {
  constexpr std::array kPrimes = {2, 3, 5, 7, 11, 13, 17};
  return std::lerp(low, high, std::fmod(0.5 + sky * std::sqrt(kPrimes.at(parameter)), 1.0));
}

/// The channels' covariance on one of the skies.
Matrix sky_covariance(const std::vector<double>& ghz, int sky) {
  const Index n = count(ghz);
  const double beta = spread(sky, 0, 1.35, 1.8);
  const double kelvin = spread(sky, 1, 15, 25);
  const double index = spread(sky, 2, -3.3, -2.7);
  const double synchrotron = std::pow(10, spread(sky, 3, -1.5, 0));  // over dust, at 100 GHz
  const double variation = std::pow(10, spread(sky, 4, -0.5, 0.5));
  Matrix covariance = Matrix::Zero(n, n);
  const auto add = [&](double level, const Intensity& law) {
    Vector one(n);
    for (Index i = 0; i < n; ++i) one[i] = level * Bandpass(ghz[i]).uk_cmb(law);
    covariance += one * one.transpose();
  };
  for (const double sign : {-variation, 0.0, variation}) {
    add(1, EmissionLaw::modified_black_body(100, beta + 0.07 * sign, kelvin));
    add(1, EmissionLaw::modified_black_body(100, beta, kelvin * (1 + 0.08 * sign)));
    add(synchrotron, EmissionLaw::power_law(100, index + 0.1 * sign));
  }
  return covariance;
}

/// Those of all the skies, which every patch of a set asks for.
const std::vector<Matrix>& sky_covariances(const std::vector<double>& ghz) {
  thread_local std::vector<double> made_for;
  thread_local std::vector<Matrix> covariances(kSkies);
  for (int sky = 0; sky < kSkies && made_for != ghz; ++sky)
    covariances[sky] = sky_covariance(ghz, sky);
  made_for = ghz;
  return covariances;
}

}  // namespace

std::optional<WeightPrior> galactic_prior(const Plan& plan, const Split& split, double faintest) {
  const Index p = split.free.cols();
  std::vector<double> ghz;
  for (const auto& bandpass : plan.bandpasses) {
    if (bandpass) ghz.push_back(bandpass->nominal_ghz());
  }
  if (count(ghz) < plan.channels || p < 2) return std::nullopt;
  const Vector errors = plan.response_error.topRows(plan.channels).rowwise().maxCoeff();
  const std::vector<Matrix>& covariances = sky_covariances(ghz);
  std::vector<double> brightest;
  double explained = 0;
  for (const Matrix& covariance : covariances) {
    const Vector powers = (split.free.transpose() * covariance * split.free).ldlt().vectorD();
    brightest.push_back(powers.maxCoeff());
    explained = std::max(explained, powers.minCoeff() / powers.maxCoeff());
  }
  std::vector<Matrix> samples;
  for (int sky = 0; sky < kSkies; ++sky) {
    Vector weights;
    for (double noise = std::max(faintest - explained, 1e-12); noise < 10; noise *= 2) {
      weights = solve(split, covariances[sky], Vector::Zero(plan.channels), noise * brightest[sky]);
      if (weights.cwiseProduct(errors).norm() <= kCalibrationRms) break;
    }
    samples.emplace_back(weights);
  }
  return learn_prior(Vector::Ones(1), samples);
}

}  // namespace skysift
