// The algebra of the fit, against closed forms.
#include <gtest/gtest.h>

#include <Eigen/LU>
#include <random>

#include "skysift/grid/flat.h"
#include "skysift/grid/pixels.h"
#include "skysift/grid/sphere.h"
#include "skysift/methods/model.h"
#include "skysift/methods/posterior.h"
#include "skysift/sky/preparation.h"

namespace skysift {
namespace {

Matrix gaussian_matrix(Index rows, Index columns, int seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  return Matrix::NullaryExpr(rows, columns, [&] { return normal(random); });
}

Matrix positive_matrix(Index n, int seed) {
  const Matrix root = gaussian_matrix(n, 2 * n, seed);
  return root * root.transpose();
}

TEST(Split, GivesTheTextbookWeightsUnderConstraints) {
  for (int seed = 0; seed < 10; ++seed) {
    const Matrix responses = gaussian_matrix(6, 2, seed);
    const Matrix covariance = positive_matrix(6, 100 + seed);
    const Split split = make_split({{"a", responses.col(0), 1}, {"b", responses.col(1), 0}},
                                   gaussian_matrix(6, 1, 200 + seed).cwiseAbs());
    EXPECT_LT((split.free.transpose() * responses).norm(), 1e-12);
    const Matrix solved = covariance.inverse() * responses;
    const Vector expected = solved * (responses.transpose() * solved).inverse().col(0);
    EXPECT_LT((solve(split, covariance, Vector::Zero(6)) - expected).norm(), 1e-8);
  }
}

TEST(Posterior, SharedErrorsAreNoiseThatAllBandsHave) {
  constexpr Index kP = 3;
  constexpr Index kBands = 4;
  const Matrix shared = gaussian_matrix(kP * kBands, 2, 0);
  const Vector cross = gaussian_matrix(kP * kBands, 1, 1);
  Matrix design = Matrix::Zero(kP * kBands, kP * kBands);
  Matrix noise = shared * shared.transpose();
  std::vector<Likelihood> bands;
  for (Index j = 0; j < kBands; ++j) {
    const Matrix covariance = positive_matrix(kP, static_cast<int>(2 + j));
    const Matrix own = 0.3 * shared.middleRows(j * kP, kP);
    design.block(j * kP, j * kP, kP, kP) = covariance;
    noise.block(j * kP, j * kP, kP, kP) += covariance / 50 + own * own.transpose();
    bands.push_back(
        likelihood(covariance, cross.segment(j * kP, kP), 50, shared.middleRows(j * kP, kP), own));
  }
  const Likelihood joint = join_bands(bands, kP);
  EXPECT_TRUE(joint.precision.isApprox(design * noise.inverse() * design, 1e-8));
  EXPECT_TRUE(joint.pull.isApprox(-design * noise.inverse() * cross, 1e-8));
}

TEST(Posterior, WeighsPriorsByTheirEvidence) {
  // One measurement of 2 +- 1, against priors of 0 +- 1 and 3 +- 2.
  const auto one = [](double value) { return Matrix::Constant(1, 1, value); };
  const Posterior found =
      posterior(std::array{Prior(one(0), one(1)), Prior(one(3), one(0.25))}, {one(1), one(2)});
  const double first = std::exp(-4.0 / (2 * 2)) / std::sqrt(2);
  const double second = std::exp(-1.0 / (2 * 5)) / std::sqrt(5);
  EXPECT_NEAR(found.shares[0], first / (first + second), 1e-12);
  EXPECT_NEAR(found.beta[0], (first * 1 + second * 2.2) / (first + second), 1e-12);
}

/// One band of six channels, for the CMB.
Plan one_band(const std::vector<Bandpass>& bandpasses) {
  Plan plan;
  plan.channels = count(bandpasses);
  plan.windows = {all_pass(10)};
  plan.scale = plan.noise_gain = Matrix::Ones(plan.channels, 1);
  plan.response_error = plan.gain_error = Vector::Zero(plan.channels);
  plan.shared = {{"cmb", Vector::Ones(plan.channels), 1}};
  plan.bandpasses = {bandpasses.begin(), bandpasses.end()};
  return plan;
}

TEST(Model, FindsNearlyTheBestWeightsWhateverTheSignalDoes) {
  std::vector<Bandpass> bandpasses;
  for (const double ghz : {30, 70, 100, 143, 217, 353}) bandpasses.emplace_back(ghz);
  const Vector dust = 100 * Spectrum("dust:beta=1.5,T=21").response(bandpasses);
  const Vector synchrotron = 20 * Spectrum("sync:beta=-2.95").response(bandpasses);
  const Matrix noise = Vector{{4, 3, 1, 0.5, 1, 9}}.asDiagonal();
  const Matrix truth = dust * dust.transpose() + synchrotron * synchrotron.transpose() + noise;
  const Plan plan = one_band(bandpasses);
  const Vector ones = Vector::Ones(6);
  const auto fitted = [&](const Vector& chance) {
    const Matrix data = truth + 1e4 * ones * ones.transpose() + ones * chance.transpose() +
                        chance * ones.transpose();
    const auto models = fit_models(plan, {{{data, 1e6}}, {{noise, 1e6}}}, Vector::Constant(1, 1e4));
    return models.at(kUsualOutlook)[0].whole.weights;
  };
  const Vector weights = fitted(0 * ones);
  const Vector best = truth.inverse() * ones / ones.dot(truth.inverse() * ones);
  EXPECT_NEAR(weights.sum(), 1, 1e-12);
  EXPECT_LT(weights.dot(truth * weights), 1.1 * best.dot(truth * best));
  // This chance correlation would make a regression's error many times the best.
  EXPECT_LT((fitted(10 * gaussian_matrix(6, 1, 0)) - weights).norm(), 0.02);
}

TEST(Runs, HoldAnySetOfPixels) {
  for (int seed = 0; seed < 20; ++seed) {
    const Flags flags = gaussian_matrix(7, 1, seed).array() > 0;
    const Runs runs(flags);
    EXPECT_TRUE((runs.flags(7) == flags).all());
    EXPECT_EQ(runs.size(), flags.count());
  }
  EXPECT_THROW(Runs(Flags::Ones(7)).flags(6), InputError);
}

TEST(Pixels, TheWindowOfAWaveIsASinc) {
  const auto grid = flat_grid(40, 64, 1);
  const double kx = kPi * 37 / 64;
  const double ky = kPi * 9 / 40;
  Map wave;
  for (int y = 0; y < 40; ++y) {
    for (int x = 0; x < 64; ++x)
      wave.push_back(static_cast<float>(std::cos(kx * (x + 0.5)) * std::cos(ky * (y + 0.5))));
  }
  const auto kept = static_cast<float>(std::sin(kx / 2) * std::sin(ky / 2) / (kx * ky / 4));
  Map mean = apply_pixel_window(*grid, wave, 1);
  EXPECT_LT((array(mean) - kept * array(wave)).abs().maxCoeff(), 1e-5);
  Map back = apply_pixel_window(*grid, mean, -1);
  EXPECT_LT((array(back) - array(wave)).abs().maxCoeff(), 1e-5);
}

TEST(Pixels, InterpolationHoldsAWaveAtHalfTheNyquistFrequency) {
  const auto wave = [](const Grid& grid) {
    Map map;
    for (Index i = 0; i < grid.size(); ++i) {
      const Point point = grid.point(i);
      map.push_back(static_cast<float>(std::cos(64 * point.x + 40 * point.y)));
    }
    return map;
  };
  const GridPtr from = healpix_grid(64);
  const GridPtr to = car_grid(30, 50, {1.4, 6.1}, {kPi / 300, kPi / 300});
  Map found = interpolate_maps(*from, {wave(*from)}, *to, [](Point point) { return point; })[0];
  Map expected = wave(*to);
  EXPECT_LT((array(found) - array(expected)).abs().maxCoeff(), 2e-3);
}

}  // namespace
}  // namespace skysift
