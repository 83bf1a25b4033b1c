#include "skysift/grid/holes.h"

#include <utility>

#include "skysift/core/parallel.h"
#include "skysift/grid/binning.h"

namespace skysift {
namespace {

/// Counting vectorises, where stopping at the first does not.
SKYSIFT_HOT std::array<int, 3> count_kinds(MapView part) {
  int holes = 0;
  int infinite = 0;
  int zeros = 0;
  for (const float value : part) {
    holes += std::isnan(value) ? 1 : 0;
    infinite += std::abs(value) == std::numeric_limits<float>::infinity() ? 1 : 0;
    zeros += value == 0 ? 1 : 0;
  }
  return {holes, infinite, zeros};
}

constexpr size_t kCounted = 4096;

MapView part_of(MapView map, size_t begin, size_t size = kCounted) {
  return map.subspan(begin, std::min(size, map.size() - begin));
}

/// The holes of one ring: runs of pixels, and room for their next values.
struct RingHoles {
  std::vector<std::pair<int, int>> runs;
  std::vector<float> next;
};

RingHoles holes_in(MapView row) {
  constexpr int kStretch = 64;
  RingHoles holes;
  int total = 0;
  const auto add = [&](int begin, int end) {
    if (holes.runs.empty() || holes.runs.back().second != begin) holes.runs.emplace_back(begin, 0);
    holes.runs.back().second = end;
    total += end - begin;
  };
  for (int begin = 0; begin < count(row); begin += kStretch) {
    const MapView part = part_of(row, begin, kStretch);
    const int found = count_kinds(part)[0];
    if (found == count(part)) add(begin, begin + found);
    for (int i = begin; found > 0 && found < count(part) && i < begin + count(part); ++i) {
      if (std::isnan(row[i])) add(i, i + 1);
    }
  }
  holes.next.resize(total);
  return holes;
}

/// The mean of each pixel of a run and its four neighbours: a Jacobi step.
SKYSIFT_HOT void relax(const Rings& pixels, Index row, MapView map, int begin, int end,
                       float* __restrict out) {
  constexpr float kFifth = 0.2F;
  const Ring& ring = pixels.rings()[row];
  const float* own = &map[ring.first];
  for (int i = begin + 1; i < end - 1; ++i)
    out[i - begin] = kFifth * (own[i - 1] + own[i] + own[i + 1]);
  for (const int i : {begin, end - 1})
    out[i - begin] = kFifth * (map[ring.pixel(i - 1)] + own[i] + map[ring.pixel(i + 1)]);
  for (const Index step : {-1, 1}) {
    const Ring& next = pixels.rings()[std::clamp<Index>(row + step, 0, count(pixels.rings()) - 1)];
    add_along(next, map, ring, begin, end, kFifth, out);
  }
}

}  // namespace

Census::Census(MapView map) {
  for (size_t begin = 0; begin < map.size(); begin += kCounted) {
    const std::array<int, 3> kinds = count_kinds(part_of(map, begin));
    holes += kinds[0];
    infinite += kinds[1];
    zeros += kinds[2];
  }
}

bool has_holes(MapView map) {
  for (size_t begin = 0; begin < map.size(); begin += kCounted) {
    if (count_kinds(part_of(map, begin))[0] > 0) return true;
  }
  return false;
}

void fill_holes(const Rings& pixels, Map& map) {
  constexpr int kSweeps = 4;
  if (!has_holes(map)) return;
  const Rings cells = pixels.cells(2 * pixels.pixel_size());
  if (3 * cells.size() > 2 * pixels.size()) {  // the coarsest level
    const auto known = (!array(map).isNaN()).eval();
    const float sum = known.select(array(map), 0).sum();
    array(map) = known.select(array(map), sum / std::max<float>(1, known.count()));
    return;
  }
  Map coarse = bin(pixels, map, cells);
  fill_holes(cells, coarse);
  const std::vector<Ring>& rings = pixels.rings();
  std::vector<RingHoles> holes(rings.size());
  const auto for_each_run = [&](const auto& work) {
    parallel_for(count(rings), [&](Index row) {
      float* next = holes[row].next.data();
      for (const auto& [begin, end] : holes[row].runs)
        work(row, begin, end, std::exchange(next, next + (end - begin)));
    });
  };
  parallel_for(count(rings), [&](Index row) {
    holes[row] = holes_in(MapView(map).subspan(rings[row].first, rings[row].count));
  });
  for (int sweep = 0; sweep <= kSweeps; ++sweep) {
    for_each_run([&](Index row, int begin, int end, float* next) {
      sweep == 0 ? add_spread(cells, coarse, rings[row], begin, end, next)
                 : relax(pixels, row, map, begin, end, next);
    });
    for_each_run([&](Index row, int begin, int end, const float* next) {
      std::copy_n(next, end - begin, &map[rings[row].first + begin]);
    });
  }
}

}  // namespace skysift
