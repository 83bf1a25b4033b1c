#include "skysift/methods/neighbourhood.h"

#include "skysift/core/products.h"
#include "skysift/grid/discs.h"

namespace skysift {
namespace {

/// A Gaussian in ell, as a function of the cosine of the distance.
double beam_profile(double sigma, double x) {
  double sum = 0;
  double legendre = 1;
  double previous = 0;
  for (int ell = 0; ell * sigma < 7; ++ell) {
    sum += (2 * ell + 1) * std::exp(-ell * (ell + 1) * square(sigma) / 2) * legendre;
    previous = std::exchange(legendre, ((2 * ell + 1) * x * legendre - ell * previous) / (ell + 1));
  }
  return std::max(0.0, sum * square(sigma) / 2);
}

/// Out to 45 degrees, the series of the arcsine's square is good to 1e-8 and far cheaper.
double squared_distance(const Rings& cells, double haversine) {
  if (!cells.curved()) return 4 * haversine;
  if (haversine > 0.15) return square(from_haversine(cells, haversine));
  double sum = 1;
#pragma GCC unroll 8
  for (int n = 8; n > 0; --n) sum = 1 + sum * (haversine * (2.0 * n * n / ((n + 1) * (2 * n + 1))));
  return 4 * haversine * sum;
}

Ring only(Point point) { return {point.y, point.x, 0, 1, 0, 0}; }

}  // namespace

std::pair<Matrix, Vector> Neighbourhood::means(const Moments& moments, const Matrix& values,
                                               const Ring& ring) const {
  constexpr int kTogether = 4;
  const Rings& cells = *moments.cells;
  const Discs discs(cells, ring.y, reach * sigma);
  const double nearest = hole > kPi && cells.curved() ? 2 : haversine(cells, hole);
  const double falloff = -0.5 / square(sigma);
  Matrix sums = Matrix::Zero(values.rows(), ring.count);
  Vector weights = Vector::Zero(ring.count);
  std::vector<Index> near;     // the cells around any of those that are taken together
  std::vector<double> shares;  // of each of these, in each sum
  thread_local std::vector<int> kept_places;  // of each cell in `near`; -1 between calls
  kept_places.resize(std::max<size_t>(kept_places.size(), cells.size()), -1);
  const std::span places(kept_places);
  for (int first = 0; first < ring.count; first += kTogether) {
    const int together = std::min(kTogether, ring.count - first);
    for (int i = 0; i < together; ++i) {
      double weight = 0;
      discs.visit(ring.x0 + (first + i) * ring.dx, [&](Index other, double haversine) {
        if (haversine < nearest) return;
        if (places[other] < 0) {
          near.push_back(other);
          if (shares.size() < near.size() * kTogether) shares.resize(2 * near.size() * kTogether);
          places[other] = count(near) - 1;
        }
        const double share =
            harmonic && sigma >= 0.3
                ? beam_profile(sigma, 1 - 2 * haversine)
                : std::exp(static_cast<float>(falloff * squared_distance(cells, haversine)));
        shares[places[other] * kTogether + i] = share;
        weight += share * moments.weight[other];
      });
      weights[first + i] = weight;
    }
    add({.sum = {sums.col(first).data(), sums.rows()},
         .a = {values.data(), values.rows()},
         .b = {shares.data(), kTogether},
         .rows = values.rows(),
         .columns = together,
         .depth = count(near),
         .picks = near.data()});
    std::fill_n(shares.begin(), near.size() * kTogether, 0.0);
    for (const Index other : near) places[other] = -1;
    near.clear();
  }
  for (int i = 0; i < ring.count; ++i) sums.col(i) /= std::max(weights[i], 1e-300);
  return {std::move(sums), std::move(weights)};
}

std::pair<Vector, double> Neighbourhood::mean(const Moments& moments, const Matrix& values,
                                              Point point) const {
  const auto [sums, weights] = means(moments, values, only(point));
  return {sums.col(0), weights[0]};
}

std::vector<Sample> Neighbourhood::samples(const Moments& moments, const Ring& ring) const {
  const auto [products, weights] = means(moments, moments.products, ring);
  const Index n = moments.channels();
  std::vector<Sample> result;
  for (int i = 0; i < ring.count; ++i)
    result.push_back(
        {Matrix::Map(products.col(i).data(), n, n), weights[i] * moments.modes_per_weight});
  return result;
}

Sample Neighbourhood::sample(const Moments& moments, Point point) const {
  return std::move(samples(moments, only(point))[0]);
}

}  // namespace skysift
