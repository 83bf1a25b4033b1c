#include "skysift/methods/cells.h"

#include "skysift/core/dense.h"
#include "skysift/core/log.h"
#include "skysift/core/statistics.h"
#include "skysift/grid/discs.h"
#include "skysift/methods/chosen_strength.h"
#include "skysift/methods/local.h"

namespace skysift {
namespace {

constexpr double kBlocks = 20;  // the parts of the sky that are left out in turn

/// Each cell's share in a whole band's fit. Cells that no common weights can clean, such as the
/// Galactic plane, count for less, as in any regression with unequal noise.
Vector robust_shares(const Plan& plan, int band, const Moments& moments) {
  Vector share = Vector::Ones(moments.size());
  const double fullest = moments.weight.maxCoeff();
  for (int pass = 0; pass < 3; ++pass) {
    const Vector weights = rough_weights(plan, band, mended(plan, pool(moments, share))).first;
    const Vector variance =
        (moments.products.transpose() * (weights * weights.transpose()).reshaped())
            .cwiseQuotient(moments.weight.cwiseMax(1e-300));
    std::vector<double> typical;
    for (Index cell = 0; cell < moments.size(); ++cell) {
      if (moments.weight[cell] > fullest / 4) typical.push_back(variance[cell]);
    }
    if (typical.empty()) break;
    const double limit = 2 * median(std::move(typical));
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

/// Sorts the cells of every band into the same blocks, and finds what each block's fit must avoid:
/// the holes around its cells, in their own band and in those that share its modes.
std::vector<Folds> make_folds(const Plan& plan, const std::vector<CellData>& bands) {
  const Rings& finest = *bands.back().sky.cells;
  const Rings blocks =
      finest.cells(std::max(finest.pixel_size(), std::sqrt(finest.area() / kBlocks)));
  std::vector<Folds> folds(bands.size());
  for (int j = 0; j < plan.size(); ++j) {
    const Rings& cells = *bands[j].sky.cells;
    for (Index cell = 0; cell < cells.size(); ++cell)
      folds[j].block.push_back(blocks.nearest(cells.point(cell)));
  }
  parallel_for(plan.size(), [&](Index k) {
    const Rings& marked = *bands[k].sky.cells;
    Matrix& kept = folds[k].kept = Matrix::Ones(marked.size(), blocks.size());
    for (int j = 0; j < plan.size(); ++j) {
      if (j != k && !overlap(plan.windows[j], plan.windows[k])) continue;
      const Rings& cells = *bands[j].sky.cells;
      for (const Ring& ring : cells.rings()) {
        const Discs holes(marked, ring.y, kHole * cells.pixel_size());
        for (int i = 0; i < ring.count; ++i) {
          const Point point{ring.y, ring.x0 + i * ring.dx};
          auto column = kept.col(folds[j].block[ring.first + i]);
          column[marked.nearest(point)] = 0;
          holes.visit(point.x, [&](Index other, double) { column[other] = 0; });
        }
      }
    }
  });
  return folds;
}

/// `pool` for each column of shares, in one pass over the moments.
std::vector<Sample> pool_each(const Moments& moments, const Matrix& shares) {
  const Matrix sums = times_transposed(moments.products, shares.transpose());
  const Index n = moments.channels();
  std::vector<Sample> samples;
  for (Index k = 0; k < shares.cols(); ++k) {
    const double weight = moments.weight.dot(shares.col(k));
    samples.push_back({Matrix::Map(sums.col(k).data(), n, n) / std::max(weight, 1e-300),
                       weight * moments.modes_per_weight});
  }
  return samples;
}

}  // namespace

std::vector<BandWeights> fit_cells(const Plan& plan, const std::vector<CellData>& bands) {
  std::vector<Vector> shares(plan.size());
  std::vector<Sample> whole(plan.size());
  ModelData data{whole, std::vector<Sample>(bands[0].noise ? plan.size() : 0)};
  std::vector<Sample>& noise = data.noise;
  parallel_for(plan.size(), [&](Index j) {
    shares[j] = robust_shares(plan, static_cast<int>(j), bands[j].sky);
    whole[j] = mended(plan, pool(bands[j].sky, shares[j]));
    data.sky[j] = mended(plan, pool(bands[j].for_model(), shares[j]));
    if (!noise.empty()) noise[j] = pool(*bands[j].noise, shares[j]);
  });
  const Regression regression(plan, whole, &data);

  std::vector<Folds> folds = make_folds(plan, bands);
  std::vector<std::vector<Sample>> samples(folds[0].kept.cols(), whole);
  parallel_for(plan.size(), [&](Index j) {
    folds[j].kept = shares[j].asDiagonal() * folds[j].kept;
    std::vector<Sample> pooled = pool_each(bands[j].sky, folds[j].kept);
    for (int block = 0; block < count(pooled); ++block)
      samples[block][j] = mended(plan, std::move(pooled[block]));
  });
  const std::vector<Matrix> by_block = fit_folds(regression, samples);

  Progress progress("fitting the bands");
  std::vector<BandWeights> result;
  for (int j = 0; j < plan.size(); ++j) {
    progress.update(1.0 * j / plan.size());
    const Moments& own = bands[j].sky;
    Matrix beta(by_block[0].rows(), own.size());
    for (Index cell = 0; cell < own.size(); ++cell)
      beta.col(cell) = by_block[folds[j].block[cell]].col(j);
    const bool local =
        is_local(plan.options.domain) && plan.options.uses(Stage::kLocal) && beta.rows() > 0;
    if (local) beta += follow_sky({plan, regression, j, bands[j], folds[j], beta}, noise);
    BandWeights& band =
        result.emplace_back(own.cells, Matrix(own.channels(), own.size()), Vector());
    parallel_for(own.size(), [&](Index cell) {
      band.weights.col(cell) = regression.weights(j, beta.col(cell), whole[j].covariance);
    });
    band.mean = band.weights * own.weight / own.weight.sum();
    if (plan.options.chooses_strengths()) choose_strengths(plan, j, bands[j], band);
  }
  return result;
}

}  // namespace skysift
