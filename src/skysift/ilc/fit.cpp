#include "skysift/ilc/fit.h"

#include <Eigen/Eigenvalues>

#include "skysift/core/parallel.h"
#include "skysift/ilc/regression.h"

namespace skysift {
namespace {

// In units of a cell's side. Weights are interpolated up to one cell away, so the hole leaves a
// margin of half a cell, which is several wavelengths, for the signal to lose its correlation.
const double kHole = knob("hole", 1.6);
const double kKernelSigma = knob("sigma", 2.5);
constexpr double kBlocks = 20;  // the parts of the sky that are left out in turn

Sample mended(const Plan& plan, Sample sample) {
  if (!plan.options.cross_splits || plan.options.textbook) return sample;
  const Eigen::SelfAdjointEigenSolver<Matrix> axes(sample.covariance);
  sample.covariance = axes.eigenvectors() * axes.eigenvalues().cwiseAbs().asDiagonal() * axes.eigenvectors().transpose();
  return sample;
}

/// The width of a textbook neighbourhood that keeps the ILC bias to the tolerance:
/// McCarthy and Hill 2024, as in pyilc.
double textbook_sigma(const Plan& plan, int band, double modes_per_area) {
  const auto& given = plan.options.kernel_arcmin;
  if (!given.empty()) return given[std::min(band, count(given) - 1)] * kArcmin / std::sqrt(8 * std::numbers::ln2);
  const auto fitted = static_cast<double>(std::max<Index>(1, plan.split(band).free.cols()));
  return std::min(kPi, std::sqrt(2 * fitted / (4 * kPi * modes_per_area * plan.options.bias_tolerance)));
}

/// Sums the columns of `values` over the cells around one, with a Gaussian kernel and a hole.
Vector sum_around(const Rings& cells, Index cell, const Matrix& values, double sigma, double reach, double hole) {
  Vector sum = Vector::Zero(values.rows());
  cells.visit_disc(cells.point(cell), reach * sigma, [&](Index other, double distance) {
    if (distance >= hole) sum += std::exp(-square(distance / sigma) / 2) * values.col(other);
  });
  return sum;
}

/// A matrix with one more row, which holds the cells' weights.
Matrix with_weight(const Matrix& values, const Moments& moments) {
  Matrix result(values.rows() + 1, values.cols());
  result << values, moments.weight.transpose();
  return result;
}

Sample sample_of(const Vector& sum, const Moments& moments) {
  const Index n = moments.channels();
  const double weight = sum[n * n];
  return {sum.head(n * n).reshaped(n, n) / std::max(weight, 1e-300), weight * moments.modes_per_weight};
}

BandWeights textbook_band(const Plan& plan, int band, const Moments& moments) {
  const Sample whole = pool(moments, Vector::Ones(moments.size()));
  const Split split = plan.split(band);
  if (whole.modes > 0 && singular(split, whole.covariance)) {
    refuse("band {}: the channels' covariance is singular, so textbook weights are undetermined; "
           "some channels repeat others, or the band has too few modes", band);
  }
  const Vector weights = textbook_weights(plan, band, split, whole.covariance);
  return {std::nullopt, weights, weights};
}

BandWeights textbook_cells(const Plan& plan, int band, Moments moments) {
  constexpr double kReach = 5;  // the Galaxy is bright enough to show through the kernel's tail
  const Rings& cells = *moments.cells;
  if (!is_local(plan.options.domain)) {
    moments.centre((moments.sums.rowwise().sum() / moments.weight.sum()).replicate(1, cells.size()));
    return textbook_band(plan, band, moments);
  }
  const double sigma = textbook_sigma(plan, band, moments.modes_per_weight);
  const Index n = moments.channels();
  const Matrix sums = with_weight(moments.sums, moments);
  Matrix means(n, cells.size());
  parallel_for(cells.size(), [&](Index cell) {
    const Vector sum = sum_around(cells, cell, sums, sigma, kReach, 0);
    means.col(cell) = sum.head(n) / std::max(sum[n], 1e-300);
  });
  moments.centre(means);
  BandWeights result = textbook_band(plan, band, moments);
  result.cells = cells;
  result.weights = result.mean.replicate(1, cells.size());
  const Matrix products = with_weight(moments.products, moments);
  const Split split = plan.split(band);
  parallel_for(cells.size(), [&](Index cell) {
    const Sample sample = sample_of(sum_around(cells, cell, products, sigma, kReach, 0), moments);
    if (sample.modes > 1e-3) result.weights.col(cell) = textbook_weights(plan, band, split, sample.covariance);
  });
  return result;
}

/// Each cell's share in a whole band's fit. Cells that no common weights can clean, such as the
/// Galactic plane, count for less, as in any regression with unequal noise.
Vector robust_shares(const Plan& plan, int band, const Moments& moments) {
  Vector share = Vector::Ones(moments.size());
  for (int pass = 0; pass < 3; ++pass) {
    const Vector weights = rough_weights(plan, band, pool_for(plan, moments, share)).first;
    const Vector variance = (moments.products.transpose() * (weights * weights.transpose()).reshaped())
                                .cwiseQuotient(moments.weight.cwiseMax(1e-300));
    std::vector<double> typical;
    for (Index cell = 0; cell < moments.size(); ++cell) {
      if (moments.weight[cell] > moments.weight.maxCoeff() / 4) typical.push_back(variance[cell]);
    }
    if (typical.empty()) break;
    std::ranges::nth_element(typical, typical.begin() + count(typical) / 2);
    const double limit = 2 * typical[typical.size() / 2];
    if (limit > 0) share = limit * variance.cwiseMax(limit).cwiseInverse();
  }
  return share;
}

bool overlap(const Window& a, const Window& b) {
  for (size_t ell = 0; ell < std::min(a.size(), b.size()); ++ell) {
    if (a[ell] * b[ell] > 0.01) return true;
  }
  return false;
}

}  // namespace

Sample pool_for(const Plan& plan, const Moments& moments, const Vector& share) {
  return mended(plan, pool(moments, share));
}

double modes_per_area(const Plan& plan, int band, const Stack& stack) {
  return modes_in(plan.windows[band], *stack.basis) / (stack.grid->curved() ? 4 * kPi : stack.grid->area());
}

double cell_side(const Plan& plan, int band, const Stack& stack) {
  const Grid& grid = *stack.grid;
  const double density = modes_per_area(plan, band, stack);
  if (!is_local(plan.options.domain)) return std::max(2 * grid.pixel_size(), std::sqrt(grid.area() / 150));
  if (plan.options.textbook) {
    return std::max({textbook_sigma(plan, band, density) / 3, 1.5 * grid.pixel_size(), 0.0});
  }
  // A map with all its scales stays correlated over many pixels.
  if (plan.options.domain == Domain::kLocal) return std::max(16 * grid.pixel_size(), std::sqrt(grid.area() / 12000));
  const double modes = density * grid.area();
  return std::sqrt(grid.area() / std::min(modes / knob("cellmodes", 16), std::max(4000.0, modes / 300)));
}

std::vector<BandWeights> fit_wedges(const Plan& plan, const std::vector<Moments>& moments) {
  std::vector<BandWeights> result;
  if (plan.options.textbook) {
    for (int j = 0; j < plan.size(); ++j) result.push_back(textbook_band(plan, j, moments[j]));
    return result;
  }
  const auto samples_of = [&](const Vector& share) {
    std::vector<Sample> samples;
    for (const Moments& band : moments) samples.push_back(pool_for(plan, band, share));
    return samples;
  };
  const std::vector<Sample> whole = samples_of(Vector::Ones(kFolds));
  const Regression regression(plan, whole);
  result.resize(plan.size(), {std::nullopt, Matrix(moments[0].channels(), kFolds), {}});
  for (int fold = 0; fold < kFolds; ++fold) {
    const Matrix beta = regression.coefficients(samples_of(Vector::Ones(kFolds) - Vector::Unit(kFolds, fold)));
    for (int j = 0; j < plan.size(); ++j) {
      result[j].weights.col(fold) = regression.weights(j, beta.col(j), whole[j].covariance);
    }
  }
  for (BandWeights& band : result) band.mean = band.weights.rowwise().mean();
  return result;
}

BandWeights fit_cells(const Plan& plan, int band, const std::vector<Moments>& moments) {
  const Moments& own = moments[band];
  if (!(own.weight.sum() > 0)) refuse("band {}: the mask leaves nothing to fit", band);
  if (plan.options.textbook) return textbook_cells(plan, band, own);
  const Rings& cells = *own.cells;
  const double side = cells.pixel_size();

  std::vector<Vector> shares(plan.size());
  std::vector<Sample> whole(plan.size());
  std::vector<std::vector<Index>> parents(plan.size());  // this band's cell under each of another's
  parallel_for(plan.size(), [&](Index index) {
    const int j = static_cast<int>(index);
    if (moments[j].size() == 0) return;
    shares[j] = robust_shares(plan, j, moments[j]);
    whole[j] = pool_for(plan, moments[j], shares[j]);
    if (!overlap(plan.windows[j], plan.windows[band])) return;
    for (Index cell = 0; cell < moments[j].size(); ++cell) parents[j].push_back(cells.nearest(moments[j].cells->point(cell)));
  });
  const Regression regression(plan, whole);

  const Rings blocks = cells.cells(std::max(side, std::sqrt(cells.area() / kBlocks)));
  std::vector<std::vector<Index>> members(blocks.size());
  for (Index cell = 0; cell < cells.size(); ++cell) members[blocks.nearest(cells.point(cell))].push_back(cell);

  const Matrix products = with_weight(own.products, own);
  BandWeights result{cells, Matrix(own.channels(), cells.size()), {}};
  parallel_for(blocks.size(), [&](Index block) {
    Vector kept = Vector::Ones(cells.size());
    for (const Index cell : members[block]) {
      cells.visit_disc(cells.point(cell), kHole * side, [&](Index other, double) { kept[other] = 0; });
    }
    std::vector<Sample> samples = whole;
    for (int j = 0; j < plan.size(); ++j) {
      if (!parents[j].empty()) samples[j] = pool_for(plan, moments[j], shares[j].cwiseProduct(kept(parents[j])));
    }
    const Vector beta = regression.coefficients(samples).col(band);
    const Regression::Refiner refine(regression, band, beta);
    for (const Index cell : members[block]) {
      Sample near;
      if (is_local(plan.options.domain)) {
        near = mended(plan, sample_of(sum_around(cells, cell, products, kKernelSigma * side, 3, kHole * side), own));
      }
      const bool informed = near.modes > 10.0 * static_cast<double>(own.channels());
      result.weights.col(cell) = regression.weights(band, refine(near), (informed ? near : whole[band]).covariance);
    }
  });
  result.mean = result.weights * own.weight / own.weight.sum();
  return result;
}

}  // namespace skysift
