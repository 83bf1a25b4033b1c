#include "skysift/sky/dipoles.h"

#include <Eigen/Eigenvalues>

#include "skysift/core/parallel.h"
#include "skysift/grid/flat.h"
#include "skysift/grid/frames.h"
#include "skysift/sky/gather.h"

namespace skysift {
namespace {

using Shapes = Eigen::Matrix<double, Eigen::Dynamic, 4>;

/// The values of 1, x, y and z at a ring's pixels.
Shapes shapes_on(const Grid& grid, const Ring& ring) {
  Shapes shapes(ring.count, 4);
  shapes.col(0).setOnes();
  if (!grid.curved()) {
    shapes.rightCols(3).setZero();
    if (!dynamic_cast<const FlatGrid&>(grid).on_sky()) return shapes;
    const double side = std::sqrt(grid.area());
    shapes.col(1).setLinSpaced(ring.x0 / side, (ring.x0 + (ring.count - 1) * ring.dx) / side);
    shapes.col(2).setConstant(ring.y / side);
    return shapes;
  }
  auto x = shapes.col(1);
  auto y = shapes.col(2);
  x[0] = std::sin(ring.y) * std::cos(ring.x0);
  y[0] = std::sin(ring.y) * std::sin(ring.x0);
  for (int known = 1; known < ring.count; known *= 2) {  // each half is the one before, turned
    const int more = std::min(known, ring.count - known);
    const std::complex<double> turn = std::polar(1.0, known * ring.dx);
    x.segment(known, more) = turn.real() * x.head(more) - turn.imag() * y.head(more);
    y.segment(known, more) = turn.imag() * x.head(more) + turn.real() * y.head(more);
  }
  shapes.col(3).setConstant(std::cos(ring.y));
  return shapes;
}

/// The sums of a ring's values times each shape, but for its holes.
SKYSIFT_HOT Eigen::Vector4d overlaps(const Shapes& shapes, const float* values) {
  const Index n = shapes.rows();
  const double* shape = shapes.data();
  double a = 0;
  double b = 0;
  double c = 0;
  double d = 0;
#pragma omp simd reduction(+ : a, b, c, d)
  for (Index i = 0; i < n; ++i) {
    const double value = std::isnan(values[i]) ? 0 : values[i];
    a += value * shape[i];
    b += value * shape[n + i];
    c += value * shape[2 * n + i];
    d += value * shape[3 * n + i];
  }
  return {a, b, c, d};
}

SKYSIFT_HOT void add_to_ring(const Shapes& shapes, const Eigen::Vector4d& amounts,
                             float* __restrict values) {
  const Index n = shapes.rows();
  const double* shape = shapes.data();
  for (Index i = 0; i < n; ++i) {
    values[i] = static_cast<float>(values[i] + amounts[0] * shape[i] + amounts[1] * shape[n + i] +
                                   amounts[2] * shape[2 * n + i] + amounts[3] * shape[3 * n + i]);
  }
}

/// The least-squares amounts of the four shapes in each map, among the pixels of a region.
Matrix fit_shapes(const Grid& grid, const std::vector<MapView>& maps, const Flags& region) {
  const Index n = count(maps);
  std::vector<Matrix> parts(grid.rings().size(), Matrix::Zero(4, n + 4));
  parallel_for(count(parts), [&](Index row) {
    const Ring& ring = grid.rings()[row];
    const auto inside = region.segment(ring.first, ring.count);
    Shapes shapes = shapes_on(grid, ring);
    if (!inside.all()) shapes.array().colwise() *= inside.cast<double>().eval();
    for (int j = 0; j < 4; ++j) {
      for (int k = 0; k <= j; ++k)
        parts[row](j, n + k) = parts[row](k, n + j) = ring.area * shapes.col(j).dot(shapes.col(k));
    }
    for (Index i = 0; i < n; ++i)
      parts[row].col(i) = ring.area * overlaps(shapes, &maps[i][ring.first]);
  });
  Matrix sums = Matrix::Zero(4, n + 4);
  for (const Matrix& part : parts) sums += part;
  // A small field cannot tell every shape from the others, and would make them huge elsewhere.
  constexpr double kLeastPower = 1e-5;
  const Eigen::SelfAdjointEigenSolver<Matrix> axes(sums.rightCols(4));
  const Eigen::ArrayXd powers = axes.eigenvalues();
  const Vector inverse = (powers > kLeastPower * powers.maxCoeff()).select(1 / powers, 0);
  return axes.eigenvectors() * inverse.asDiagonal() * axes.eigenvectors().transpose() *
         sums.leftCols(n);
}

/// Adds the four shapes to maps, in these amounts (a column for each map).
void add_shapes(const Grid& grid, std::span<Map> maps, const Matrix& amounts) {
  parallel_for(count(grid.rings()), [&](Index row) {
    const Ring& ring = grid.rings()[row];
    const Shapes shapes = shapes_on(grid, ring);
    for (int i = 0; i < count(maps); ++i) add_to_ring(shapes, amounts.col(i), &maps[i][ring.first]);
  });
}

}  // namespace

Dipoles::Dipoles(Sky& sky, const Runs& region) {
  if (region.empty()) return;
  grid_ = sky.finest().grid;
  const Frame frame = output_frame(sky);
  const Flags common = region.flags(grid_->size());
  amounts_.resize(4, count(sky.channels));
  for (int first = 0, end = 0; first < count(sky.channels); first = end) {
    // Neighbours in the list that share their pixels are fitted together.
    const GridPtr grid = sky.channels[first].grid;
    const Frame own = sky.channels[first].frame;
    std::vector<MapView> maps;
    for (; end < count(sky.channels) && sky.channels[end].frame == own &&
           sky.channels[end].grid->rings() == grid->rings();
         ++end) {
      maps.push_back(sky.channels[end].maps.t.values);
    }
    const bool same = grid->rings() == grid_->rings() && !frames_differ(own, frame);
    const auto laid = [&] { return place(layer_of(common, grid_, frame), *grid, own, 0, false); };
    const Matrix found = fit_shapes(*grid, maps, same ? common : Flags(array(MapView(laid())) > 0));
    std::vector<Map> rest;
    for (int i = first; i < end; ++i) rest.push_back(sky.channels[i].maps.t.take());
    add_shapes(*grid, rest, -found);
    for (int i = first; i < end; ++i) {
      Channel& channel = sky.channels[i];
      const Vector amount = found.col(i - first);
      channel.maps.t = Pixels(std::move(rest[i - first]));
      const double beam = grid->curved() ? (*sky.beam)(1) / channel.beam(1) : 1;
      amounts_.col(i) << amount[0], beam * rotation(own, frame) * amount.tail<3>();
      amounts_.col(i) *= channel.to_uk;
    }
  }
}

void Dipoles::restore(Map& map, const Vector& weights) const {
  if (grid_) add_shapes(*grid_, {&map, 1}, amounts_ * weights);
}

}  // namespace skysift
