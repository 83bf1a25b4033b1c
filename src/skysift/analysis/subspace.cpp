#include "skysift/analysis/subspace.h"

#include <Eigen/Eigenvalues>

#include "skysift/core/parallel.h"
#include "skysift/methods/model.h"
#include "skysift/methods/neighbourhood.h"

namespace skysift {
namespace {

/// The whitened variance above which keeping a direction lowers the error (Gavish & Donoho 2014,
/// eq. 11). With plenty of modes it is 2, where the component equals the nuisance.
double worth_keeping(double directions, double modes) {
  const double beta = std::min(1.0, directions / modes);
  return 2 * (beta + 1) + 8 * beta / (beta + 1 + std::sqrt(square(beta) + 14 * beta + 1));
}

Matrix correlations_of(const Moments& draw) {
  const Matrix covariance = noise_covariance(pool(draw, Vector::Ones(draw.size())));
  const Vector scale = covariance.diagonal().cwiseSqrt().cwiseMax(1e-150).cwiseInverse();
  return scale.asDiagonal() * covariance * scale.asDiagonal();
}

/// The filter that finds the nuisance, and the number of components.
std::pair<Matrix, Index> find_nuisance(const Matrix& sky, Matrix nuisance, const Vector& response,
                                       double modes) {
  const Index n = response.size();
  // A template has no noise, and channels that were filled from one another share theirs.
  nuisance.diagonal() += 1e-6 * nuisance.diagonal() + 1e-10 * sky.diagonal();
  const Eigen::LLT<Matrix> root(nuisance);
  if (root.info() != Eigen::Success) return {Matrix::Zero(n, n), n - 1};
  const Vector cmb = root.matrixL().solve(response).normalized();
  const Matrix whiten = (Matrix::Identity(n, n) - cmb * cmb.transpose()) *
                        root.matrixL().solve(Matrix::Identity(n, n));
  const Eigen::SelfAdjointEigenSolver<Matrix> axes(Matrix(whiten * sky * whiten.transpose()));
  const Index components =
      (axes.eigenvalues().array() > worth_keeping(static_cast<double>(n - 1), modes)).count();
  const auto faint = axes.eigenvectors().leftCols(n - components);
  return {root.matrixL() * (faint * (faint.transpose() * whiten)), components};
}

}  // namespace

double subspace_sigma(double modes_per_area, double area, Index channels) {
  // Chance correlation keeps about one part in this many of each channel's nuisance.
  constexpr double kModesPerChannel = 40;
  const double most_cells = std::max(6000.0, modes_per_area * area / 1000);
  const double wanted = kModesPerChannel * static_cast<double>(channels) / modes_per_area;
  return std::sqrt(std::max(wanted / (4 * kPi), area / most_cells));
}

Subspaces fit_subspaces(const SubspaceData& data, double sigma) {
  const Rings& cells = *data.sky.cells;
  const Index n = data.sky.channels();
  const Neighbourhood around{sigma, 3};
  // A draw fixes its level cell by cell, but its correlations need the whole band.
  std::vector<Matrix> correlations;
  Matrix sums(n * n + n * count(data.nuisances), cells.size());
  sums.topRows(n * n) = data.sky.products;
  for (int k = 0; k < count(data.nuisances); ++k) {
    correlations.push_back(correlations_of(data.nuisances[k]));
    sums.middleRows(n * (n + k), n) =
        data.nuisances[k].products(Eigen::seqN(0, n, n + 1), Eigen::placeholders::all);
  }
  Subspaces result{Eigen::MatrixXf::Zero(n * n, cells.size()), Map(cells.size())};
  parallel_for(cells.size(), [&](Index cell) {
    const auto [means, weight] = around.mean(data.sky, sums, cells.point(cell));
    const Matrix sky = means.head(n * n).reshaped(n, n);
    std::vector<Index> used;
    for (Index i = 0; i < n; ++i) {
      if (data.present(i, cell) > 0 && sky(i, i) > 0) used.push_back(i);
    }
    if (data.response(used).isZero(0)) return;
    Matrix nuisance = Matrix::Zero(n, n);
    for (int k = 0; k < count(correlations); ++k) {
      const Vector rms = means.segment(n * (n + k), n).cwiseSqrt();
      nuisance += rms.asDiagonal() * correlations[k] * rms.asDiagonal();
    }
    // A Gaussian averages over twice as many modes as its weights add up to.
    const double modes = std::min(2 * weight, data.sky.weight.sum()) * data.sky.modes_per_weight;
    const auto [filter, components] =
        find_nuisance(sky(used, used), nuisance(used, used), data.response(used), modes);
    Matrix whole = Matrix::Zero(n, n);
    whole(used, used) = filter;
    result.nuisance.col(cell) = whole.reshaped().cast<float>();
    result.components[cell] = static_cast<float>(components);
  });
  return result;
}

}  // namespace skysift
