#include "skysift/grid/binning.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "skysift/core/parallel.h"

namespace skysift {
namespace {

/// The rings of pixels that fall in each row of cells.
std::vector<std::vector<const Ring*>> rings_by_row(const Rings& pixels, const Rings& cells) {
  std::vector<std::vector<const Ring*>> members(cells.rings().size());
  for (const Ring& ring : pixels.rings())
    members[std::lround(cells.row_position(ring.y))].push_back(&ring);
  return members;
}

struct Tally {
  double sum = 0;
  double pixels = 0;

  void add(float value) {
    if (std::isnan(value)) return;
    sum += value;
    pixels += 1;
  }
};

/// Adds a ring's values to its row's cells. The position advances in fixed point, and is found anew
/// at the row's ends and on a border between cells, where rounding must decide as in `visit_runs`.
void tally_ring(const Ring& ring, const float* values, const Ring& coarse, Tally* cells) {
  constexpr int kBits = 40;
  constexpr int64_t kOne = int64_t{1} << kBits;
  constexpr int64_t kBorder = kOne >> 20;
  const int64_t step = std::llround(ring.dx / coarse.dx * kOne);
  const auto end = static_cast<uint64_t>(coarse.count * kOne);
  for (int i = 0; i < ring.count;) {
    const double along = coarse.position(ring.x0 + i * ring.dx) + 0.5;
    cells[coarse.pixel(round_down(along)) - coarse.first].add(values[i++]);
    for (int64_t at = static_cast<int64_t>(along * kOne) + step;
         i < ring.count && static_cast<uint64_t>(at) < end &&
         ((at + kBorder) & (kOne - 1)) > 2 * kBorder;
         at += step) {
      cells[at >> kBits].add(values[i++]);
    }
  }
}

}  // namespace

void visit_runs(const Rings& pixels, const Rings& cells,
                const std::function<void(Index, const Ring&, Index, Index)>& visit) {
  const auto members = rings_by_row(pixels, cells);
  parallel_for(count(members), [&](Index row) {
    const Ring& coarse = cells.rings()[row];
    for (const Ring* ring : members[row]) {
      const double step = ring->dx / coarse.dx;
      for (int begin = 0; begin < ring->count;) {
        const double along = coarse.position(ring->x0 + begin * ring->dx);
        const int column = round_down(along + 0.5);
        const double room = (column + std::copysign(0.5, step) - along) / step;
        const int length = std::max(1, -round_down(1e-9 - room));
        const int end = std::min(ring->count, begin + length);
        visit(coarse.pixel(column), *ring, ring->first + begin, ring->first + end);
        begin = end;
      }
    }
  });
}

Map bin(const Rings& pixels, MapView map, const Rings& cells) {
  const auto members = rings_by_row(pixels, cells);
  Map result(cells.size());
  parallel_for(count(members), [&](Index row) {
    const Ring& coarse = cells.rings()[row];
    std::vector<Tally> tallies(coarse.count);
    for (const Ring* ring : members[row])
      tally_ring(*ring, &map[ring->first], coarse, tallies.data());
    for (int i = 0; i < coarse.count; ++i) {
      const auto [sum, held] = tallies[i];
      result[coarse.first + i] = held > 0 ? static_cast<float>(sum / held) : kNoData;
    }
  });
  return result;
}

SKYSIFT_HOT void add_along(const Ring& from, MapView map, const Ring& ring, int begin, int end,
                           float share, float* __restrict out) {
  const double step = ring.dx / from.dx;
  // Where the rows' pixels are alike, or those of `from` far wider, a stretch needs no gathering.
  const int stride = step > 0.5 ? 1 : 0;
  const double drift = step - stride;
  const bool steady = std::abs(drift) < 0.1;
  const auto pace = static_cast<float>(steady ? drift : step);
  const double per_pace = 1 / std::max(std::abs(steady ? drift : step), 1e-12);
  for (int i = begin, length = 0; i < end; i += length, out += length) {
    const double along = from.position(ring.x0 + i * ring.dx);
    const int left = round_down(along);
    const auto t = static_cast<float>(along - left);
    const bool inside = left >= 0 && left + 1 < from.count;
    const auto pixels_in = [&](double room, int most) {
      return 1 + static_cast<int>(std::clamp<double>(room * per_pace, 0, most - 1));
    };
    length = steady ? pixels_in((drift > 0 ? 1 - t : t) + 1e-6, end - i) : 1;
    if (steady && stride == 1 && inside) {
      length = std::min(length, from.count - 1 - left);
      const float* near = &map[from.first + left];
      for (int k = 0; k < length; ++k)
        out[k] += share * (near[k] + (t + static_cast<float>(k) * pace) * (near[k + 1] - near[k]));
    } else if (!steady && along > 0.01 && along < from.count - 1.01) {
      constexpr int kLongest = 128;  // over which single precision holds the position
      length = pixels_in((step > 0 ? from.count - 1 - along : along) - 0.01,
                         std::min(kLongest, end - i));
      const int lowest = round_down(std::min(along, along + (length - 1) * step));
      const auto start = static_cast<float>(along - lowest);
      const float* near = &map[from.first + lowest];
      for (int k = 0; k < length; ++k) {
        const float at = start + static_cast<float>(k) * pace;
        const int j = static_cast<int>(at);
        out[k] += share * (near[j] + (at - static_cast<float>(j)) * (near[j + 1] - near[j]));
      }
    } else {
      if (stride == 1) length = 1;
      const float a = map[from.pixel(left)];
      const float b = map[from.pixel(left + 1)];
      for (int k = 0; k < length; ++k)
        out[k] += share * (a + (t + static_cast<float>(k) * pace) * (b - a));
    }
  }
}

void add_spread(const Rings& cells, MapView map, const Ring& ring, int begin, int end, float* out) {
  const double row = cells.row_position(ring.y);
  const int above = static_cast<int>(row);
  for (const int j : {above, above + 1}) {
    const auto share = static_cast<float>(1 - std::abs(row - j));
    if (share > 0) add_along(cells.rings()[j], map, ring, begin, end, share, out);
  }
}

Eigen::MatrixXf spread(const Rings& cells, const Eigen::Ref<const Eigen::MatrixXf>& values,
                       const Ring& ring) {
  const double row = cells.row_position(ring.y);
  Eigen::MatrixXf result = Eigen::MatrixXf::Zero(ring.count, values.rows());
  for (const int j : {static_cast<int>(row), static_cast<int>(row) + 1}) {
    const auto share = static_cast<float>(1 - std::abs(row - j));
    if (share <= 0) continue;
    Ring coarse = cells.rings()[j];
    const Eigen::MatrixXf own =
        values.middleCols(std::exchange(coarse.first, 0), coarse.count).transpose();
    for (Index i = 0; i < values.rows(); ++i) {
      add_along(coarse, {own.col(i).data(), static_cast<size_t>(coarse.count)}, ring, 0, ring.count,
                share, result.col(i).data());
    }
  }
  return result.transpose();
}

Map regrid_nearest(const Rings& from, MapView map, const Rings& to, float outside) {
  if (from.rings() == to.rings()) return {map.begin(), map.end()};
  Map result(to.size());
  parallel_for(count(to.rings()), [&](Index row) {
    const Ring& ring = to.rings()[row];
    const Ring* source = from.find_ring(ring.y);
    for (int i = 0; i < ring.count; ++i) {
      const Index pixel = source == nullptr ? -1 : source->find(ring.x0 + i * ring.dx);
      result[ring.first + i] = pixel < 0 ? outside : map[pixel];
    }
  });
  return result;
}

Map regrid_mask(const Rings& from, MapView mask, const Rings& to, float outside) {
  Map result = regrid_nearest(from, mask, to, outside);
  if (to.pixel_size() < 1.5 * from.pixel_size() || !from.whole() || !to.whole()) return result;
  const Map means = bin(from, mask, to);
  array(result) = array(means).isNaN().select(array(result), array(means));
  return result;
}

Pyramid::Pyramid(std::shared_ptr<const Rings> pixels, MapView mask)
    : pixels_(std::move(pixels)), mask_(mask) {
  constexpr Index kFewest = 200;
  while (!mask.empty()) {
    const Rings& finer = levels_.empty() ? *pixels_ : levels_.back().first;
    Rings cells = finer.cells(2 * finer.pixel_size());
    if (finer.size() < kFewest || 3 * cells.size() > 2 * finer.size()) break;
    Map means = bin(finer, levels_.empty() ? mask : levels_.back().second, cells);
    array(means) = array(means).isNaN().select(0, array(means));
    levels_.emplace_back(std::move(cells), std::move(means));
  }
}

Map Pyramid::on(const Rings& to) const {
  if (mask_.empty()) {
    if (pixels_->whole() || !to.curved() || to.rings() == pixels_->rings()) return {};
    return regrid_nearest(*pixels_, Map(pixels_->size(), 1), to, 0);
  }
  for (const auto& [cells, means] : levels_ | std::views::reverse) {
    if (cells.pixel_size() < 1.1 * to.pixel_size()) return regrid_nearest(cells, means, to, 0);
  }
  return regrid_nearest(*pixels_, mask_, to, 0);
}

}  // namespace skysift
