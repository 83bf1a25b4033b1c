#pragma once

#include <vector>

namespace skysift {

struct Node {
  double x;
  double weight;
};

/// The `n` Gauss-Legendre nodes on [-1, 1], from +1 down.
std::vector<Node> gauss_legendre(int n);

/// Linear interpolation in a table whose `x` rises; constant beyond its ends.
double interpolate(const std::vector<double>& x, const std::vector<double>& y, double at);

}  // namespace skysift
