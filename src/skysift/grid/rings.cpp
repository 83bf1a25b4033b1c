#include "skysift/grid/rings.h"

#include <algorithm>
#include <cmath>

#include "skysift/grid/discs.h"

namespace skysift {
namespace {

int round_off(double x) { return round_down(x + 0.5); }

}  // namespace

Rings::Rings(std::vector<Ring> rings, bool curved) : rings_(std::move(rings)), curved_(curved) {
  double area = 0;
  for (Ring& ring : rings_) {
    ring.first = size_;
    size_ += ring.count;
    area += ring.area * ring.count;
  }
  pixel_size_ = std::sqrt(area / static_cast<double>(size_));
  const double height = std::abs(rings_.back().y - rings_.front().y);
  row_spacing_ = rings_.size() > 1 ? height / (count(rings_) - 1) : pixel_size_;
}

bool Rings::whole() const {
  const auto [top, bottom] = std::minmax(rings_.front().y, rings_.back().y);
  return curved_ && std::ranges::all_of(rings_, &Ring::closed) &&
         std::max(top, kPi - bottom) < 1.5 * row_spacing_;
}

Point Rings::point(Index pixel) const {
  const Ring& ring = *std::prev(std::ranges::upper_bound(rings_, pixel, {}, &Ring::first));
  return {ring.y, ring.x0 + ring.dx * static_cast<double>(pixel - ring.first)};
}

double Rings::distance(Point a, Point b) const {
  if (!curved_) return std::sqrt(square(a.y - b.y) + square(a.x - b.x));
  const double haversine = square(std::sin((a.y - b.y) / 2)) +
                           std::sin(a.y) * std::sin(b.y) * square(std::sin((a.x - b.x) / 2));
  return 2 * std::asin(std::sqrt(std::clamp(haversine, 0.0, 1.0)));
}

double Rings::row_position(double y) const {
  const double sign = rings_.back().y < rings_.front().y ? -1 : 1;
  const auto next = std::ranges::partition_point(
      rings_, [&](const Ring& ring) { return sign * ring.y <= sign * y; });
  if (next == rings_.begin()) return 0;
  if (next == rings_.end()) return count(rings_) - 1;
  const Ring& before = *std::prev(next);
  return static_cast<double>(next - rings_.begin() - 1) + (y - before.y) / (next->y - before.y);
}

Index Ring::find(double x) const {
  const int i = round_off(position(x));
  return closed() || (i >= 0 && i < count) ? pixel(i) : -1;
}

Index Rings::find(Point point) const {
  const Ring* ring = find_ring(point.y);
  return ring == nullptr ? -1 : ring->find(point.x);
}

const Ring* Rings::find_ring(double y) const {
  const int row = round_off(row_position(y));
  const Ring& ring = rings_[row];
  const bool at_edge = row == 0 || row == count(rings_) - 1;
  const bool at_pole = curved_ && std::min(ring.y, kPi - ring.y) < 1.5 * row_spacing_;
  if (at_edge && !at_pole) {
    const double inward = rings_[row == 0 ? count(rings_) - 1 : 0].y - ring.y;
    if ((ring.y - y) * std::copysign(1.0, inward) > 0.501 * row_spacing_) return nullptr;
  }
  return &ring;
}

Index Rings::nearest(Point point) const {
  const Ring& ring = rings_[round_off(row_position(point.y))];
  return ring.pixel(round_off(ring.position(point.x)));
}

std::array<double, 4> cubic_weights(double t) {
  return {t * (t * (2 - t) - 1) / 2, (t * t * (3 * t - 5) + 2) / 2, t * (t * (4 - 3 * t) + 1) / 2,
          t * t * (t - 1) / 2};
}

Stencil Rings::stencil(Point point) const {
  const double row = row_position(point.y);
  const auto down = cubic_weights(row - round_down(row));
  Stencil result;
  for (int j = 0; j < 4; ++j) {
    const Ring& ring = rings_[std::clamp(round_down(row) - 1 + j, 0, count(rings_) - 1)];
    const double along = ring.position(point.x);
    const int left = round_down(along);
    const auto across = cubic_weights(along - left);
    for (int i = 0; i < 4; ++i) {
      result.pixels[4 * j + i] = ring.pixel(left - 1 + i);
      result.weights[4 * j + i] = down[j] * across[i];
    }
  }
  return result;
}

void Rings::visit_disc(Point centre, double radius,
                       const std::function<void(Index, double)>& visit) const {
  Discs(*this, centre.y, radius).visit(centre.x, [&](Index pixel, double haversine) {
    visit(pixel, from_haversine(*this, haversine));
  });
}

Rings Rings::cells(double side) const {
  double top = std::min(rings_.front().y, rings_.back().y) - row_spacing_ / 2;
  double bottom = std::max(rings_.front().y, rings_.back().y) + row_spacing_ / 2;
  if (curved_) {
    top = top < row_spacing_ ? 0 : top;
    bottom = bottom > kPi - row_spacing_ ? kPi : bottom;
  }
  const int rows = std::max(1, round_off((bottom - top) / side));
  const double height = (bottom - top) / rows;
  std::vector<Ring> cells;
  for (int row = 0; row < rows; ++row) {
    const double y = top + (row + 0.5) * height;
    const Ring& fine = rings_[round_off(row_position(y))];
    const double width = fine.count * std::abs(fine.dx);
    const double shrink = curved_ ? std::sin(y) : 1;
    int columns = std::max(1, round_off(width * shrink / side));
    int period = curved_ ? std::max(columns, round_off(2 * kPi * columns / width)) : 0;
    if (fine.closed()) columns = period = std::max(columns, 3);
    const double dx = curved_ ? 2 * kPi / period : width / columns;
    const double middle = fine.x0 + fine.dx * (fine.count - 1) / 2;
    cells.push_back(
        {y, middle - dx * (columns - 1) / 2, dx, columns, period, height * dx * shrink});
  }
  return {std::move(cells), curved_};
}

}  // namespace skysift
