#include "skysift/grid/tiles.h"

#include <Eigen/Geometry>
#include <complex>

#include "skysift/core/log.h"
#include "skysift/core/parallel.h"
#include "skysift/grid/frames.h"

namespace skysift {
namespace {

constexpr double kStride = 0.7;  // between tiles, as a fraction of their side

Eigen::Vector3d south_of(Point p) { return unit_vector({p.y + kPi / 2, p.x}); }
Eigen::Vector3d east_of(Point p) { return {-std::sin(p.x), std::cos(p.x), 0}; }

/// Between a tile's plane and the grid.
class Projection {
 public:
  Projection(Point centre, bool curved)
      : centre_(centre),
        curved_(curved),
        up_(unit_vector(centre)),
        x_(south_of(centre)),
        y_(east_of(centre)) {}

  Point to_grid(Point p) const {
    if (!curved_) return {centre_.y + p.y, centre_.x + p.x};
    return direction((1 - (square(p.x) + square(p.y)) / 4) * up_ + p.x * x_ + p.y * y_);
  }

  Point to_tile(Point p) const {
    if (!curved_) return {p.y - centre_.y, p.x - centre_.x};
    const Eigen::Vector3d v = unit_vector(p);
    const double scale = 2 / (1 + v.dot(up_));
    return {scale * v.dot(y_), scale * v.dot(x_)};
  }

  /// exp(-2 i psi), where psi is the angle from the south to the tile's x axis at a grid point.
  std::complex<double> spin(Point p) const {
    if (!curved_) return 1;
    const Eigen::Vector3d v = unit_vector(p);
    const Eigen::Vector3d axis = x_ - v.dot(x_) / (1 + v.dot(up_)) * (up_ + v);
    return square(std::complex(axis.dot(south_of(p)), -axis.dot(east_of(p))));
  }

 private:
  Point centre_;
  bool curved_;
  Eigen::Vector3d up_;
  Eigen::Vector3d x_;
  Eigen::Vector3d y_;
};

/// Centres for tiles of `side` along an axis of `length`, both in pixels, and from its middle.
/// They keep to whole pixels, and the outer tiles end at the edges.
std::vector<double> centres_along(double length, int side) {
  const double room = std::max(0.0, length - side);
  const int steps = static_cast<int>(std::ceil(room / (kStride * side)));
  std::vector<double> centres;
  for (int i = 0; i <= steps; ++i)
    centres.push_back(std::round(room * i / std::max(1, steps)) - room / 2);
  return centres;
}

double blend_weight(double from_centre, double half_side) {
  const double inside = (1 - std::abs(from_centre) / half_side) / (2 * (1 - kStride));
  return inside <= 0 ? 0 : inside >= 1 ? 1 : square(inside) * (3 - 2 * inside);
}

}  // namespace

Tiling::Tiling(GridPtr grid, int side, double pixel_arcmin) : grid_(std::move(grid)) {
  double pixel = pixel_arcmin * kArcmin;
  if (grid_->curved()) {
    tile_ = flat_grid(side, side, pixel_arcmin);
    const Rings cells = grid_->cells(0.9 * kStride * side * pixel);
    for (Index i = 0; i < cells.size(); ++i) centres_.push_back(cells.point(i));
    return;
  }
  const auto flat = std::dynamic_pointer_cast<const FlatGrid>(grid_);
  const double dx = flat->rings()[0].dx;
  const bool same_pixels =
      std::abs(dx / pixel - 1) + std::abs(flat->row_spacing() / pixel - 1) < 2e-3;
  if (same_pixels) pixel = dx;
  const double height =
      same_pixels ? flat->rows() : std::ceil(flat->rows() * flat->row_spacing() / pixel);
  const double width = same_pixels ? flat->columns() : std::ceil(flat->columns() * dx / pixel);
  const auto fit = [&](double length) {
    return length <= 1.25 * side ? static_cast<int>(length) : side;
  };
  const bool whole = same_pixels && fit(height) == height && fit(width) == width;
  tile_ = whole ? flat : flat_grid(fit(height), fit(width), pixel / kArcmin);
  for (const double y : centres_along(height, fit(height))) {
    for (const double x : centres_along(width, fit(width)))
      centres_.push_back({y * pixel, x * pixel});
  }
}

std::vector<Map> Tiling::cut(Index tile, const std::vector<MapView>& maps, bool stokes) const {
  const Projection projection(centres_[tile], grid_->curved());
  std::vector<Map> result(maps.size(), Map(tile_->size()));
  for (Index i = 0; i < tile_->size(); ++i) {
    const Point place = projection.to_grid(tile_->point(i));
    const Stencil stencil = grid_->stencil(place);
    for (size_t k = 0; k < maps.size(); ++k) result[k][i] = static_cast<float>(stencil.of(maps[k]));
    if (!stokes) continue;
    const std::complex<double> spin = projection.spin(place);
    for (size_t k = 0; k < maps.size(); k += 2) {
      const std::complex<float> turned(spin * std::complex<double>(result[k][i], result[k + 1][i]));
      result[k][i] = turned.real();
      result[k + 1][i] = turned.imag();
    }
  }
  return result;
}

Map Tiling::blend(const std::function<Map(Index)>& make) const {
  if (trivial()) return make(0);
  struct Contribution {
    Index pixel;
    float value;
    float weight;
  };
  const double half_height = tile_->rows() * tile_->pixel_size() / 2;
  const double half_width = tile_->columns() * tile_->pixel_size() / 2;
  Map sum(grid_->size());
  Map weight(grid_->size());
  Progress progress("cleaning tiles");
  const Index batch = 8L * threads();
  for (Index start = 0; start < size(); start += batch) {
    std::vector<std::vector<Contribution>> parts(std::min(batch, size() - start));
    parallel_for(std::ssize(parts), [&](Index k) {
      const Map map = make(start + k);
      const Projection projection(centres_[start + k], grid_->curved());
      grid_->visit_disc(
          centres_[start + k], std::hypot(half_height, half_width), [&](Index pixel, double) {
            const Point place = projection.to_tile(grid_->point(pixel));
            const double share =
                blend_weight(place.y, half_height) * blend_weight(place.x, half_width);
            if (share > 0)
              parts[k].push_back({pixel, tile_->sample(map, place), static_cast<float>(share)});
          });
    });
    for (const auto& part : parts) {  // in order, so that the sums repeat to the bit
      for (const Contribution& one : part) {
        sum[one.pixel] += one.weight * one.value;
        weight[one.pixel] += one.weight;
      }
    }
    progress.update(static_cast<double>(start) / static_cast<double>(size()));
  }
  array(sum) /= array(weight).max(1e-30F);
  return sum;
}

}  // namespace skysift
