#include "skysift/linear/moments.h"

#include <numeric>

#include "skysift/core/parallel.h"
#include "skysift/grid/binning.h"

namespace skysift {
namespace {

constexpr Index kChunk = 128;

Moments empty_moments(Index channels, Index cells) {
  return {std::nullopt, Matrix::Zero(channels * channels, cells), Matrix::Zero(channels, cells),
          Vector::Zero(cells)};
}

/// Adds a run of samples to one cell's lower triangle. Sums are in double precision, since the
/// signal-free maps' variances can span twelve decades. `weight` may be null.
SKYSIFT_HOT void add_run(const std::vector<const float*>& maps, const float* weight, Index begin,
                         Index end, Moments& moments, Index cell) {
  const Index n = std::ssize(maps);
  double* products = moments.products.col(cell).data();
  // Whole vectors need no loop for their remainder, which would take most of a short run's time.
  constexpr Index kLanes = 8;
  thread_local std::vector<double> scratch;
  scratch.resize((n + 1) * kChunk);
  double* __restrict values = scratch.data();
  double* __restrict weighted = values + n * kChunk;
  for (; begin < end; begin += kChunk) {
    const Index length = std::min(kChunk, end - begin);
    const Index padded = (length + kLanes - 1) / kLanes * kLanes;
    std::array<double, kChunk> share;  // NOLINT: set before it is read
    for (Index k = 0; k < length; ++k) share[k] = weight == nullptr ? 1 : weight[begin + k];
    std::fill(share.begin() + length, share.begin() + padded, 0.0);
    moments.weight[cell] += std::reduce(share.begin(), share.begin() + padded);
    for (Index i = 0; i < n; ++i) {
      if (maps[i] == nullptr) continue;
      std::fill_n(values + i * kChunk + padded - kLanes, kLanes, 0.0);
      std::copy_n(maps[i] + begin, length, values + i * kChunk);
    }
    const auto dot = [&](const double* a, const double* b) __attribute__((always_inline)) {
      using Lanes = double __attribute__((vector_size(kLanes / 2 * sizeof(double)), aligned(8)));
      const auto* x = reinterpret_cast<const Lanes*>(a);
      const auto* y = reinterpret_cast<const Lanes*>(b);
      Lanes even{};
      Lanes odd{};
      for (Index k = 0; k < 2 * padded / kLanes; k += 2) {
        even += x[k] * y[k];
        odd += x[k + 1] * y[k + 1];
      }
      even += odd;
      return (even[0] + even[2]) + (even[1] + even[3]);
    };
    for (Index i = 0; i < n; ++i) {
      if (maps[i] == nullptr) continue;
      for (Index k = 0; k < padded; ++k) weighted[k] = share[k] * values[i * kChunk + k];
      moments.sums(i, cell) += dot(share.data(), values + i * kChunk);
      for (Index j = i; j < n; ++j) {
        if (maps[j] != nullptr) products[i * n + j] += dot(weighted, values + j * kChunk);
      }
    }
  }
}

/// Mirrors the lower triangles, and applies the channels' units.
void complete(Moments& moments, const Vector& to_uk) {
  const Index n = moments.channels();
  for (Index cell = 0; cell < moments.size(); ++cell) {
    moments.sums.col(cell).array() *= to_uk.array();
    double* products = moments.products.col(cell).data();
    for (Index i = 0; i < n; ++i) {
      for (Index j = i; j < n; ++j)
        products[j * n + i] = products[i * n + j] *= to_uk[i] * to_uk[j];
    }
  }
}

/// Pixels of one ring that lie in one cell.
struct Run {
  Index begin;
  Index end;
  float area;
};

/// Runs are short, and are summed much faster once gathered into long ones.
void add_runs(const std::vector<const float*>& maps, MapView weight, const std::vector<Run>& runs,
              Moments& moments, Index cell) {
  const int n = count(maps);
  Eigen::MatrixXf waiting(kChunk, n + 1);
  std::vector<const float*> gathered;
  for (int i = 0; i < n; ++i) gathered.push_back(maps[i] != nullptr ? &waiting(0, i) : nullptr);
  Index held = 0;
  const auto flush = [&] {
    add_run(gathered, &waiting(0, n), 0, std::exchange(held, 0), moments, cell);
  };
  for (auto [begin, end, area] : runs) {
    for (Index length = 0; begin < end; begin += length) {
      length = std::min(kChunk - held, end - begin);
      auto shares = waiting.col(n).segment(held, length).array();
      shares = area;
      if (!weight.empty()) shares *= array(weight).segment(begin, length);
      if (shares.isZero(0)) continue;
      for (int i = 0; i < n; ++i) {
        if (maps[i] != nullptr) std::copy_n(maps[i] + begin, length, &waiting(held, i));
      }
      held += length;
      if (held == kChunk) flush();
    }
  }
  flush();
}

/// The lower triangles of each band's wedges, from the modes `begin` to `end`.
std::vector<Moments> sum_wedges(const std::vector<const float*>& modes, const Basis& basis,
                                const Bands& bands, int lmin, Index begin, Index end) {
  const int n = count(modes);
  const std::vector<int> band = band_of_multipole(bands);
  std::vector<Moments> moments(bands.size(), empty_moments(n, kFolds));
  // A cell's modes come in short runs, and are summed much faster once gathered into long ones.
  const Index cells = std::ssize(bands) * kFolds;
  Eigen::MatrixXf waiting(cells * kChunk, n);
  std::vector<const float*> gathered;
  for (const auto& column : waiting.colwise()) gathered.push_back(column.data());
  std::vector<Index> held(cells);
  const auto flush = [&](Index cell) {
    add_run(gathered, nullptr, cell * kChunk, cell * kChunk + std::exchange(held[cell], 0),
            moments[cell / kFolds], cell % kFolds);
  };
  for (Index k = begin; k < end; ++k) {
    const int ell = basis.ell[k];
    if (ell < lmin || ell > basis.lmax) continue;
    const Index cell = band[ell] * kFolds + fold_of(basis.wedge[k]);
    for (int i = 0; i < n; ++i) waiting(cell * kChunk + held[cell], i) = modes[i][k];
    if (++held[cell] == kChunk) flush(cell);
  }
  for (Index cell = 0; cell < cells; ++cell) flush(cell);
  return moments;
}

/// The mask with its edges softened inwards, so that bright large scales stay in their own bands.
Map apodised(const Stack& stack) {
  const Grid& grid = *stack.grid;
  const double width =
      std::max(8 * grid.pixel_size(), std::sqrt(grid.area() * array(stack.weight).mean()) / 60);
  Map soft = grid.to_map(grid.to_modes(stack.weight, *stack.basis), *stack.basis,
                         Beam(std::min(width, 1.0) / kArcmin).window(stack.basis->lmax));
  const float peak = array(soft).maxCoeff();
  array(soft) = array(stack.weight) * (2 * array(soft) / peak - 1).max(0).square().max(1e-4F);
  return soft;
}

}  // namespace

void Moments::centre(const Matrix& means) {
  for (Index cell = 0; cell < size(); ++cell) {
    const auto mean = means.col(cell);
    const Matrix cross = mean * (sums.col(cell) - weight[cell] / 2 * mean).transpose();
    products.col(cell) -= (cross + cross.transpose()).reshaped();
  }
}

void Moments::weigh(const Vector& share) {
  products *= share.asDiagonal();
  sums *= share.asDiagonal();
  weight.array() *= share.array();
}

Matrix Moments::means() const { return sums * weight.cwiseMax(1e-300).cwiseInverse().asDiagonal(); }

Sample pool(const Moments& moments, const Vector& share) {
  const double weight = moments.weight.dot(share);
  const Vector sum = moments.products * share / std::max(weight, 1e-300);
  return {sum.reshaped(moments.channels(), moments.channels()), weight * moments.modes_per_weight};
}

Moments sky_moments(const BandMaps& band, MapView weight, const Rings& cells) {
  Moments moments = empty_moments(count(band.maps), cells.size());
  moments.cells = cells;
  std::vector<const float*> maps;
  for (const Pixels& map : band.maps) maps.push_back(map.empty() ? nullptr : map.values.data());
  std::vector<std::vector<Run>> runs(cells.size());
  visit_runs(*band.grid, cells, [&](Index cell, const Ring& ring, Index begin, Index end) {
    runs[cell].push_back({begin, end, static_cast<float>(ring.area)});
  });
  parallel_for(count(cells.rings()), [&](Index row) {
    const Ring& ring = cells.rings()[row];
    for (Index cell = ring.first; cell < ring.first + ring.count; ++cell)
      add_runs(maps, weight, runs[cell], moments, cell);
  });
  complete(moments, band.to_uk);
  return moments;
}

Bands strongest_bands(const Bands& bands) {
  Bands hats(bands.size());
  const auto at = [&](int j, int ell) { return ell < count(bands[j]) ? bands[j][ell] : 0; };
  for (int ell = 0, j = 0; ell < count(bands.back()); ++ell) {
    while (j + 1 < count(bands) && (at(j + 1, ell) > at(j, ell) || ell >= count(bands[j]))) ++j;
    hats[j].resize(ell);
    hats[j].push_back(1);
  }
  for (int j = 1; j < count(hats); ++j)
    hats[j].resize(std::max(hats[j].size(), hats[j - 1].size()));
  return hats;
}

std::vector<int> band_of_multipole(const Bands& bands) {
  std::vector<int> band;
  for (int j = 0; j < count(bands); ++j) band.resize(bands[j].size(), j);
  return band;
}

std::vector<Moments> wedge_moments(const Stack& stack, const Bands& bands, int lmin) {
  const Basis& basis = *stack.basis;
  std::vector<Modes> masked;
  double kept = 1;  // the share of the modes that the mask leaves
  if (!stack.weight.empty()) {
    const Map taper = apodised(stack);
    kept = square(array(taper).square().mean()) / array(taper).square().square().mean();
    const auto channels = stack.channel_maps();
    std::vector<Map> maps(channels.size());
    parallel_for(count(maps), [&](Index i) {
      const auto& [pixels, to_uk] = channels[i];
      const double mean = (array(pixels.values) * array(taper)).cast<double>().sum() /
                          array(taper).cast<double>().sum();
      maps[i].resize(taper.size());
      array(maps[i]) =
          ((array(pixels.values).cast<double>() - mean) * to_uk).cast<float>() * array(taper);
    });
    masked = stack.grid->analyse(Spin::kZero, views(maps), basis, all_pass(basis.lmax));
  }
  std::vector<const float*> modes;
  for (const Modes& channel : masked.empty() ? stack.modes : masked)
    modes.push_back(channel.data());

  // The parts are the same for any number of threads, and so are the sums.
  std::vector<std::vector<Moments>> parts(std::clamp<Index>(basis.size() >> 18, 1, 16));
  parallel_for(count(parts), [&](Index part) {
    parts[part] = sum_wedges(modes, basis, bands, lmin, basis.size() * part / count(parts),
                             basis.size() * (part + 1) / count(parts));
  });
  std::vector<Moments> moments = std::move(parts[0]);
  for (const std::vector<Moments>& part : std::span(parts).subspan(1)) {
    for (int j = 0; j < count(bands); ++j) {
      moments[j].products += part[j].products;
      moments[j].sums += part[j].sums;
      moments[j].weight += part[j].weight;
    }
  }
  for (Moments& one : moments) {
    complete(one, Vector::Ones(stack.size()));
    one.modes_per_weight = kept;
  }
  return moments;
}

std::vector<Sample> band_samples(const Stack& stack, const Bands& bands) {
  std::vector<Sample> samples;
  for (const Moments& band : wedge_moments(stack, bands, 2))
    samples.push_back(pool(band, Vector::Ones(kFolds)));
  return samples;
}

}  // namespace skysift
