#pragma once

#include <cstddef>

namespace skysift {

/// Doubles in columns that lie `stride` apart.
template <class T>
struct Columns {
  T* data;
  std::ptrdiff_t stride;
};

/// sum += factor a b', where a is rows x depth and b is columns x depth.
struct Product {
  Columns<double> sum;
  Columns<const double> a;
  Columns<const double> b;
  std::ptrdiff_t rows;
  std::ptrdiff_t columns;
  std::ptrdiff_t depth;
  double factor = 1;
  bool lower = false;                     ///< what lies above the diagonal may be left out
  const std::ptrdiff_t* picks = nullptr;  ///< the columns of a to use, if not the first in order
};

/// Eigen is compiled for the oldest CPUs of an architecture. This chooses the widest vectors at run
/// time, and is three or four times as fast.
void add(const Product& product);

}  // namespace skysift
