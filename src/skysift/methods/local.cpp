#include "skysift/methods/local.h"

#include <Eigen/Cholesky>

#include "skysift/core/dense.h"
#include "skysift/grid/binning.h"
#include "skysift/methods/neighbourhood.h"
#include "skysift/methods/priors.h"

namespace skysift {
namespace {

/// How the model's coefficients differ from place to place (coefficients x cells). It sees no
/// signal, so a cell's own data count too.
Matrix model_variation(const FittedBand& band, const std::vector<Sample>& noise) {
  constexpr double kModes = 300;  // in a neighbourhood
  constexpr double kMostPlaces = 800;
  constexpr double kFewModes = 5;  // for each channel
  constexpr int kSteps = 8;
  const Moments& sky = band.data.for_model();
  const Rings& cells = *sky.cells;
  Matrix variation = Matrix::Zero(band.beta.rows(), cells.size());
  const SkyModel* model = band.regression.best_model();
  const double sigma = std::max(std::sqrt(kModes / (4 * kPi * sky.modes_per_weight)),
                                std::sqrt(cells.area() / kMostPlaces) / 2);
  const Rings places = cells.cells(std::max(cells.pixel_size(), 2 * sigma));
  if (model == nullptr || places.size() < 4) return variation;

  const ModelBand& of_band = (*model)[band.index];
  const Explanation& whole = of_band.whole;
  const Matrix all_noise = noise.empty() ? Matrix() : noise_covariance(noise[band.index]);
  const Neighbourhood around{std::max(sigma, cells.pixel_size() / 2), 2.5};
  Eigen::MatrixXf found = Eigen::MatrixXf::Zero(variation.rows(), places.size());
  parallel_for(places.size(), [&](Index place) {
    Sample near = mended(band.plan, around.sample(sky, places.point(place)));
    near.modes *= 2;  // a Gaussian's effective number
    // Where a mask leaves few modes, the whole band stands in.
    const double own = near.modes / (near.modes + kFewModes * band.plan.channels);
    if (own < 0.3) return;
    Matrix near_noise;
    if (band.data.noise) {
      const Vector deeper = around.sample(*band.data.noise, places.point(place))
                                .covariance.diagonal()
                                .cwiseQuotient(all_noise.diagonal().cwiseMax(1e-300))
                                .cwiseSqrt();
      near_noise = deeper.asDiagonal() * all_noise * deeper.asDiagonal();
    }
    const Vector weights =
        of_band.model
            .explain(of_band.without_sources(band.plan, near), near_noise, whole.powers, kSteps)
            .weights;
    const Vector change =
        own * band.regression.coefficients_of(band.index, weights - whole.weights);
    if (change.allFinite()) found.col(place) = change.cast<float>();
  });
  for (const Ring& ring : cells.rings())
    variation.middleCols(ring.first, ring.count) = spread(places, found, ring).cast<double>();
  return variation;
}

/// Each cell's sums of products of the reference (first) and the signal-free maps.
Matrix products_in(const Split& split, const Moments& moments) {
  const Index n = split.free.rows();
  Matrix basis(split.free.cols() + 1, n);
  basis << split.reference.transpose(), split.free.transpose();
  Matrix result(square(basis.rows()), moments.size());
  parallel_for(count(moments.cells->rings()), [&](Index row) {
    const Ring& ring = moments.cells->rings()[row];
    for (Index cell = ring.first; cell < ring.first + ring.count; ++cell) {
      const auto products = Matrix::Map(moments.products.col(cell).data(), n, n);
      Matrix::Map(result.col(cell).data(), basis.rows(), basis.rows()) =
          times_transposed(times_transposed(basis, products), basis);
    }
  });
  return result;
}

/// The changes that a regression on each cell's neighbours asks for, after `variation`: a mild one
/// that the model's errors could explain, and a bold one where chance could not.
std::array<Matrix, 2> neighbours_changes(const FittedBand& band, const Matrix& products,
                                         const Matrix& variation) {
  constexpr double kLocalExcess = 0.3;  // that is expected, as a share of the residual
  constexpr double kBoldSigmas = 3;
  const Moments& sky = band.data.sky;
  const Index p = band.beta.rows();
  const auto dof = static_cast<double>(p);
  Matrix values(products.rows() + p, sky.size());
  values.topRows(products.rows()) = products;
  for (Index cell = 0; cell < sky.size(); ++cell) {
    values.col(cell).tail(p) =
        products.col(cell).reshaped(p + 1, p + 1).bottomRightCorner(p, p) * variation.col(cell);
  }
  const double side = sky.cells->pixel_size();
  const double residual_share = band.regression.residual_share(band.index);
  // The more the signal outshines its residual, the more modes it takes to see that.
  const double sigma = std::min(4.0, 2.2 * std::pow(residual_share + 1e-9, -0.15));
  const Neighbourhood around{sigma * side, 2.5, kHole * side};
  const Neighbourhood hole{side, kHole};
  std::array<Matrix, 2> changes = {Matrix::Zero(p, sky.size()), Matrix::Zero(p, sky.size())};
  const auto fit_cell = [&](Index cell, const auto& mean, double weight, const auto& in_hole) {
    const double modes = 1.5 * weight * sky.modes_per_weight;  // effective, for this kernel
    if (modes < 3 * dof) return;
    const Matrix all =
        mended(band.plan, {mean.head(products.rows()).reshaped(p + 1, p + 1)}).covariance;
    Vector weights(p + 1);
    weights << 1, band.beta.col(cell);
    const double variance = weights.dot(all * weights);
    if (!(variance > 0)) return;
    const Matrix free = all.bottomRightCorner(p, p);
    Likelihood near = band.regression.local_likelihood(
        band.index, free, all.bottomRows(p) * weights + mean.tail(p), variance, modes);
    near.precision.diagonal().array() += 1 / square(kTypicalWeight);
    Vector change = near.precision.ldlt().solve(near.pull);
    const double chi_square = change.dot(near.pull);
    if (!(chi_square > 0)) return;
    // What the change removes from the neighbours must be here too, and not far brighter. Without
    // this, a source would have a disc of noise around it.
    const Matrix here = in_hole.reshaped(p + 1, p + 1);
    const double likeness =
        change.dot(here.bottomRightCorner(p, p) * change) / change.dot(free * change);
    if (!(likeness > 0)) return;
    change *= std::min({1.0, 2 * likeness, std::sqrt(3 / likeness)});
    const double mild = 1 / (1 + dof / (kLocalExcess * residual_share * modes));
    const double bold = std::max(0.0, 1 - (dof + kBoldSigmas * std::sqrt(2 * dof)) / chi_square);
    changes[0].col(cell) = mild * change;
    changes[1].col(cell) = (1 - mild) * bold * change;
  };
  parallel_for(count(sky.cells->rings()), [&](Index row) {
    const Ring& ring = sky.cells->rings()[row];
    const auto [means, weights] = around.means(sky, values, ring);
    const Matrix in_holes = hole.means(sky, products, ring).first;
    for (int i = 0; i < ring.count; ++i)
      fit_cell(ring.first + i, means.col(i), weights[i], in_holes.col(i));
  });
  return changes;
}

}  // namespace

Matrix follow_sky(const FittedBand& band, const std::vector<Sample>& noise) {
  const Moments& sky = band.data.sky;
  const Index p = band.beta.rows();
  const Matrix products = products_in(band.regression.split(band.index), sky);
  // What is expected of each amount, where the signal hides whether it gains.
  const Eigen::Vector3d expected(0.7 * band.regression.model_share(), 0.5, 0.8);
  constexpr double kRms = 0.3;
  const Matrix variation = model_variation(band, noise);
  const auto [mild, bold] = neighbours_changes(band, products, expected[0] * variation);

  const auto candidates = [&](Index cell) {
    Matrix three(p, 3);
    three << variation.col(cell), mild.col(cell), bold.col(cell);
    return three;
  };
  Matrix sums(3 * 4, sky.size());  // of the three changes' maps with each other, and the estimate
  parallel_for(sky.size(), [&](Index cell) {
    const auto all = products.col(cell).reshaped(p + 1, p + 1);
    const Matrix three = candidates(cell);
    const Matrix pulled = three.transpose() * all.bottomRightCorner(p, p);
    sums.col(cell) << (pulled * three).reshaped(),
        pulled * band.beta.col(cell) + three.transpose() * all.col(0).tail(p);
  });
  const double variance = band.regression.variance(band.index);
  const Matrix pooled =
      sums * band.folds.kept * (variance > 0 ? sky.modes_per_weight / variance : 0);
  std::vector<Eigen::Vector3d> amounts;
  for (const auto& block : pooled.colwise()) {
    const Eigen::Matrix3d precision =
        block.head(9).reshaped(3, 3) + Eigen::Matrix3d::Identity() / square(kRms);
    const Eigen::Vector3d best = precision.ldlt().solve(expected / square(kRms) - block.tail(3));
    amounts.emplace_back(best.cwiseMax(0).cwiseMin(Eigen::Vector3d(1, 2, 1.2)));
  }
  Matrix change(p, sky.size());
  for (Index cell = 0; cell < sky.size(); ++cell)
    change.col(cell) = candidates(cell) * amounts[band.folds.block[cell]];
  return change;
}

}  // namespace skysift
