#include "skysift/linear/combine.h"

#include <ranges>

#include "skysift/core/log.h"
#include "skysift/core/parallel.h"
#include "skysift/grid/binning.h"
#include "skysift/grid/blank.h"
#include "skysift/grid/harmonics/layout.h"

namespace skysift {
namespace {

/// Bands beyond this many bytes are made a second time instead of being kept.
constexpr double kMostBytesHeld = 800e6;

/// One row of cells' weights at the pixels of a ring. It serves every ring with the same
/// longitudes.
class RowOfWeights {
 public:
  /// `weights` has a column for each channel; so has the result.
  const Eigen::MatrixXf& on(const Ring& ring, const Ring& cells, const Eigen::MatrixXf& weights) {
    const std::tuple key(&cells, ring.x0, ring.dx, ring.count);
    if (std::exchange(key_, key) == key) return values_;
    values_.setZero(ring.count, weights.cols());
    for (Index i = 0; i < weights.cols(); ++i) {
      add_along(cells, {weights.col(i).data(), static_cast<size_t>(weights.rows())}, ring, 0,
                ring.count, 1, values_.col(i).data());
    }
    return values_;
  }

 private:
  std::tuple<const Ring*, double, double, int> key_;
  Eigen::MatrixXf values_;
};

/// Cancellation between channels needs double precision; their weights' small changes do not.
SKYSIFT_HOT void add_channel_row(Eigen::ArrayXd& sum, const float* map, double to_uk,
                                 double constant, const float* above, const float* below, float t) {
  double* __restrict out = sum.data();
  for (Index k = 0, n = sum.size(); k < n; ++k)
    out[k] += (constant + (above[k] + t * (below[k] - above[k]))) * to_uk * map[k];
}

/// Adds the sum over channels of `(weights - base) * maps` to `out`, where `labels` equal `region`.
void add_weighted(Map& out, const BandMaps& band, const BandWeights& weights, const Vector& base,
                  MapView labels = {}, int region = 0) {
  constexpr int kRingsInTask = 32;
  const Rings cells = weights.cells.value_or(Rings({Ring{0, 0, 1, 1, 0, 1}}, false));
  const Eigen::MatrixXf change =
      (weights.weights.colwise() - weights.mean).transpose().cast<float>();
  const std::vector<Ring>& rings = band.grid->rings();
  parallel_for((count(rings) + kRingsInTask - 1) / kRingsInTask, [&](Index task) {
    std::array<RowOfWeights, 2> held;  // of an even row of cells, and of an odd one
    Eigen::ArrayXd sum;
    for (const Ring& ring :
         rings | std::views::drop(task * kRingsInTask) | std::views::take(kRingsInTask)) {
      const double row = cells.row_position(ring.y);
      const int upper = static_cast<int>(row);
      const auto along = [&](int j) -> const Eigen::MatrixXf& {
        return held.at(j % 2).on(ring, cells.rings()[j], change);
      };
      const Eigen::MatrixXf& above = along(upper);
      const Eigen::MatrixXf& below = row > upper ? along(upper + 1) : above;
      sum.setZero(ring.count);
      for (int i = 0; i < count(band.maps); ++i) {
        if (band.maps[i].empty()) continue;
        add_channel_row(sum, &band.maps[i].values[ring.first], band.to_uk[i],
                        weights.mean[i] - base[i], above.col(i).data(), below.col(i).data(),
                        static_cast<float>(row - upper));
      }
      if (!labels.empty())
        sum *= (array(labels).segment(ring.first, ring.count) == static_cast<float>(region))
                   .cast<double>();
      array(out).segment(ring.first, ring.count) += sum.cast<float>();
    }
  });
}

/// One order m > 0 of a sum of spherical harmonics. `weights` has a column for each channel, with
/// each multipole's twice over, as the modes have it.
SKYSIFT_HOT void combine_order(const Stack& stack, const Matrix& weights, int m, Modes& out) {
  constexpr Index kStretch = 512;
  const Index start = harmonics::mode_start(m, stack.basis->lmax) - 2 * m;
  for (Index begin = 2 * Index{m}; begin < weights.rows(); begin += kStretch) {
    const Index length = std::min(kStretch, weights.rows() - begin);
    std::array<double, kStretch> sum{};
    for (Index i = 0; i < weights.cols(); ++i) {
      const double* weight = &weights(begin, i);
      const float* modes = &stack.modes[i][start + begin];
      for (Index k = 0; k < length; ++k) sum[k] += weight[k] * modes[k];
    }
    float* to = &out[start + begin];
    for (Index k = 0; k < length; ++k) to[k] = static_cast<float>(sum[k]);
  }
}

Vector channels_used(const BandWeights& weights) {
  return weights.weights.cwiseAbs().rowwise().maxCoeff();
}

Modes combine_needlets(const Plan& plan, const std::vector<BandWeights>& weights,
                       BandCache& cache) {
  const Stack& stack = cache.stack();
  Matrix by_multipole = Matrix::Zero(stack.size(), stack.basis->lmax + 1);
  for (int j = 0; j < plan.size(); ++j) {
    for (int ell = 0; ell < count(plan.windows[j]); ++ell)
      by_multipole.col(ell) += square(plan.windows[j][ell]) * weights[j].mean;
  }
  Modes sum = combine_multipoles(stack, by_multipole);
  Progress progress("applying the weights");
  for (int j = plan.size() - 1; j >= 0; --j) {
    progress.update(1 - plan.work_below(j + 1));
    BandMaps maps = cache.maps(j, channels_used(weights[j]));
    // The mean weights carry the signal, and act on the modes themselves. Only their variation
    // over the sky, whose map is signal-free, goes through the band's grid.
    Map variation = blank_map(maps.grid->size());
    add_weighted(variation, maps, weights[j], weights[j].mean);
    maps.maps.clear();
    array(sum) +=
        array(maps.grid->analyse(Spin::kZero, {variation}, *stack.basis, plan.windows[j])[0]);
  }
  return sum;
}

Modes combine_wedges(const Stack& stack, const Bands& bands,
                     const std::vector<BandWeights>& weights) {
  const Basis& basis = *stack.basis;
  const std::vector<int> band = band_of_multipole(bands);
  return stack.combine(weights[0].weights.rows(), [&](Index k) {
    const Matrix& own = weights[band[basis.ell[k]]].weights;
    return &own(0, own.cols() == 1 ? 0 : fold_of(basis.wedge[k]));
  });
}

Map combine_pixels(const std::vector<BandWeights>& weights, const Regions& regions,
                   BandCache& cache) {
  const Stack& stack = cache.stack();
  const BandMaps maps = cache.maps(0, Vector::Ones(stack.size()));
  Map sum(stack.grid->size());
  for (int region = 0; region < count(weights); ++region) {
    if (!weights[region].mean.isZero(0))
      add_weighted(sum, maps, weights[region], Vector::Zero(stack.size()), regions.labels, region);
  }
  return sum;
}

}  // namespace

BandCache::BandCache(const Plan& plan, const Stack& stack, int lowest)
    : plan_(plan), stack_(stack), lowest_(lowest), grids_(plan.size()), held_(plan.size()) {}

GridPtr BandCache::grid(int band) {
  if (!has_bands(plan_.options.domain)) return stack_.grid;
  if (!grids_[band]) grids_[band] = stack_.grid->coarsened(count(plan_.windows[band]) - 1);
  return grids_[band];
}

BandMaps BandCache::maps_of(const Stack& other, int band, const Vector& used) {
  BandMaps result{grid(band), std::vector<Pixels>(other.size()), Vector::Ones(other.size())};
  const bool banded = has_bands(plan_.options.domain);
  std::vector<MapView> modes;
  for (int i = 0; i < other.size(); ++i) {
    if (!banded && !other.pixels.empty() && !other.pixels[i].empty()) {
      result.maps[i] = other.pixels[i];
      result.to_uk[i] = other.to_uk[i];
    } else if (used[i] != 0) {
      modes.emplace_back(other.modes[i]);
    }
  }
  if (modes.empty()) return result;
  Window window = plan_.windows[band];
  if (banded) std::fill_n(window.begin(), std::min(lowest_, count(window)), 0);
  std::vector<Map> maps = result.grid->synthesise(Spin::kZero, modes, *other.basis, window);
  for (int i = 0, next = 0; i < other.size(); ++i) {
    if (used[i] != 0 && result.maps[i].empty()) result.maps[i] = Pixels(std::move(maps[next++]));
  }
  return result;
}

BandMaps BandCache::maps(int band, const Vector& used) {
  const int channels = stack_.size();
  std::vector<Pixels> own = std::exchange(held_[band], {});
  own.resize(channels);
  auto bytes = static_cast<double>(grid(band)->size() * used.count() * sizeof(float));
  for (std::vector<Pixels>& one : held_) {
    for (const Pixels& map : one) bytes += static_cast<double>(map.values.size_bytes());
    if (bytes > kMostBytesHeld) one.clear();
  }
  Vector lacking = used;
  for (int i = 0; i < channels; ++i) lacking[i] *= own[i].empty() ? 1 : 0;
  BandMaps result = maps_of(stack_, band, lacking);
  for (int i = 0; i < channels; ++i) {
    if (lacking[i] != 0) own[i] = result.maps[i];
    if (used[i] != 0) result.maps[i] = own[i];
  }
  held_[band] = std::move(own);
  return result;
}

void BandCache::keep(int channels) {
  for (std::vector<Pixels>& one : held_) one.resize(channels);
}

Map Combination::take_map(const Stack& stack) {
  return modes.empty() ? std::move(map) : stack.to_map(std::move(modes), finest);
}

Modes Combination::take_modes(const Stack& stack) {
  if (!modes.empty()) return std::move(modes);
  return std::move(analyse_well(*stack.grid, Spin::kZero, {map}, *stack.basis)[0]);
}

Modes combine_multipoles(const Stack& stack, const Matrix& weights) {
  const Basis& basis = *stack.basis;
  if (basis.rows > 0)
    return stack.combine(weights.rows(), [&](Index k) { return &weights(0, basis.ell[k]); });
  Modes sum = blank_map(basis.size());
  Matrix twice(2 * (basis.lmax + 1), weights.rows());
  for (Index ell = 0; ell <= basis.lmax; ++ell) {
    double value = 0;
    for (Index i = 0; i < weights.rows(); ++i) {
      twice(2 * ell, i) = twice(2 * ell + 1, i) = weights(i, ell);
      value += weights(i, ell) * stack.modes[i][ell];
    }
    sum[ell] = static_cast<float>(value);
  }
  parallel_for(basis.lmax,
               [&](Index m) { combine_order(stack, twice, static_cast<int>(m) + 1, sum); });
  return sum;
}

Modes combine_smoothly(const Stack& stack, const Vector& ell, const Matrix& weights) {
  const int lmax = stack.basis->lmax;
  return combine_multipoles(
      stack, weights * interpolation(ell, Vector::LinSpaced(lmax + 1, 0, lmax)).transpose());
}

Modes combine_bands(const Stack& stack, const Bands& bands, const Matrix& weights) {
  if (weights.cols() != count(bands) && weights.cols() != 1)
    refuse("the saved weights are for other bands");
  if (weights.cols() == 1)
    return stack.combine(weights.rows(), [&](Index) { return weights.data(); });
  const std::vector<int> band = band_of_multipole(bands);
  return stack.combine(weights.rows(),
                       [&](Index k) { return &weights(0, band[stack.basis->ell[k]]); });
}

Combination combine(const Plan& plan, const std::vector<BandWeights>& weights,
                    const Regions& regions, BandCache& maps) {
  const Stack& stack = maps.stack();
  const Domain domain = plan.options.domain;
  const Index folds = domain == Domain::kHarmonic && !plan.options.textbook ? kFolds : 1;
  if (count(weights) != (regions.labels.empty() ? plan.size() : regions.size()) ||
      std::ranges::any_of(weights, [&](const BandWeights& band) {
        return band.weights.rows() != stack.size() ||
               band.weights.cols() != (band.cells ? band.cells->size() : folds);
      })) {
    refuse("the saved weights do not fit the input's channels and bands");
  }
  if (!has_bands(domain)) return {combine_pixels(weights, regions, maps), {}, {}};
  return {{},
          domain == Domain::kNeedlet ? combine_needlets(plan, weights, maps)
                                     : combine_wedges(stack, plan.windows, weights),
          weights.back().mean};
}

}  // namespace skysift
