// Highway compiles this file once for each instruction set.
#include "skysift/core/products.h"

#include <algorithm>

#include "skysift/core/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "skysift/core/products.cpp"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace skysift::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<double> kTag;
constexpr ptrdiff_t kLanes = hn::MaxLanes(kTag);

/// The terms `begin` to `end` of one tile of the sum. A tile of one vector may be cut short.
template <int kVectors, int kColumns>
HWY_INLINE void add_tile(const Product& p, ptrdiff_t row, ptrdiff_t column, ptrdiff_t begin,
                         ptrdiff_t end) {
  const size_t held = std::min(kLanes, p.rows - row);
  const auto load = [&](const double* from) HWY_ATTR {
    return kVectors == 1 ? hn::LoadN(kTag, from, held) : hn::LoadU(kTag, from);
  };
  hn::Vec<decltype(kTag)> sums[kColumns][kVectors];
  HWY_UNROLL(4)
  for (auto& one : sums) {
    HWY_UNROLL(3)
    for (auto& sum : one) sum = hn::Zero(kTag);
  }
  for (ptrdiff_t k = begin; k < end; ++k) {
    const double* a = p.a.data + row + (p.picks != nullptr ? p.picks[k] : k) * p.a.stride;
    const double* b = p.b.data + column + k * p.b.stride;
    HWY_UNROLL(3)
    for (int v = 0; v < kVectors; ++v) {
      const auto values = load(a + v * kLanes);
      HWY_UNROLL(4)
      for (int c = 0; c < kColumns; ++c)
        sums[c][v] = hn::MulAdd(values, hn::Set(kTag, b[c]), sums[c][v]);
    }
  }
  const auto factor = hn::Set(kTag, p.factor);
  HWY_UNROLL(4)
  for (int c = 0; c < kColumns; ++c) {
    HWY_UNROLL(3)
    for (int v = 0; v < kVectors; ++v) {
      double* to = p.sum.data + row + v * kLanes + (column + c) * p.sum.stride;
      const auto total = hn::MulAdd(sums[c][v], factor, load(to));
      kVectors == 1 ? hn::StoreN(total, kTag, to, held) : hn::StoreU(total, kTag, to);
    }
  }
}

template <int kVectors>
HWY_INLINE void add_rows(const Product& p, ptrdiff_t row, ptrdiff_t begin, ptrdiff_t end) {
  const ptrdiff_t columns = p.lower ? std::min(p.columns, row + kVectors * kLanes) : p.columns;
  ptrdiff_t column = 0;
  for (; column + 4 <= columns; column += 4) add_tile<kVectors, 4>(p, row, column, begin, end);
  for (; column < columns; ++column) add_tile<kVectors, 1>(p, row, column, begin, end);
}

void add_in_tiles(const Product& p) {
  // A tile's rows of `a` stay in the first cache. Long columns come from memory, where the CPU can
  // read ahead in only a few at once.
  const ptrdiff_t terms = p.rows > 1000 ? 16 : 64;
  for (ptrdiff_t begin = 0; begin < p.depth; begin += terms) {
    const ptrdiff_t end = std::min(p.depth, begin + terms);
    ptrdiff_t row = 0;
    for (; row + 3 * kLanes <= p.rows; row += 3 * kLanes) add_rows<3>(p, row, begin, end);
    for (; row < p.rows; row += kLanes) add_rows<1>(p, row, begin, end);
  }
}

}  // namespace skysift::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skysift {

HWY_EXPORT(add_in_tiles);

void add(const Product& product) { HWY_DYNAMIC_DISPATCH(add_in_tiles)(product); }

}  // namespace skysift
#endif
