#include "skysift/core/quadrature.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace skysift {

std::vector<Node> gauss_legendre(int n) {
  std::vector<Node> nodes(n);
  for (int i = 0; i < (n + 1) / 2; ++i) {
    double x = std::cos(std::numbers::pi * (i + 0.75) / (n + 0.5));
    double slope = 1;
    for (double step = 1; std::abs(step) > 1e-14; x -= step) {  // Newton's method on P_n
      double p = 1;
      double previous = 0;
      for (int k = 1; k <= n; ++k) {
        const double next = (2 - 1.0 / k) * x * p - (1 - 1.0 / k) * previous;
        previous = p;
        p = next;
      }
      slope = n * (x * p - previous) / (x * x - 1);
      step = p / slope;
    }
    const double weight = 2 / ((1 - x * x) * slope * slope);
    nodes[i] = {x, weight};
    nodes[n - 1 - i] = {-x, weight};
  }
  return nodes;
}

double interpolate(const std::vector<double>& x, const std::vector<double>& y, double at) {
  if (at <= x.front()) return y.front();
  if (at >= x.back()) return y.back();
  const auto i = std::ranges::upper_bound(x, at) - x.begin();
  return std::lerp(y[i - 1], y[i], (at - x[i - 1]) / (x[i] - x[i - 1]));
}

}  // namespace skysift
