#include "skysift/core/dense.h"

#include <bit>

#include "skysift/core/products.h"

namespace skysift {
namespace {

/// Factorises the columns `begin` to `end`, from which those before were taken already. Any rows
/// below the square are divided by the factor's transpose.
bool factorise_columns(Matrix& matrix, Index begin, Index end) {
  const Index rows = matrix.rows();
  if (end - begin == 1) {
    const double pivot = matrix(begin, begin);
    matrix.col(begin).tail(rows - begin) *= 1 / std::sqrt(pivot);
    return pivot > 0;
  }
  const Index middle = begin + static_cast<Index>(std::bit_floor<size_t>(end - begin - 1));
  if (!factorise_columns(matrix, begin, middle)) return false;
  const Columns<const double> known{&matrix(middle, begin), rows};
  add({{&matrix(middle, middle), rows},
       known,
       known,
       rows - middle,
       end - middle,
       middle - begin,
       -1,
       true});
  return factorise_columns(matrix, middle, end);
}

}  // namespace

Matrix times_transposed(const Eigen::Ref<const Matrix>& a, const Eigen::Ref<const Matrix>& b) {
  Matrix result = Matrix::Zero(a.rows(), b.rows());
  add({{result.data(), a.rows()},
       {a.data(), a.outerStride()},
       {b.data(), b.outerStride()},
       a.rows(),
       b.rows(),
       a.cols()});
  return result;
}

bool factorise(Matrix& matrix) {
  return matrix.size() == 0 || factorise_columns(matrix, 0, matrix.cols());
}

Vector solve_factorised(const Matrix& factor, Vector right) {
  const auto lower = factor.triangularView<Eigen::Lower>();
  lower.solveInPlace(right);
  lower.transpose().solveInPlace(right);
  return right;
}

Matrix positive_inverse(const Matrix& matrix) {
  const Index n = matrix.rows();
  Matrix both(2 * n, n);
  both << matrix, Matrix::Identity(n, n);
  if (!factorise(both)) return Matrix::Constant(n, n, std::nan(""));
  return times_transposed(both.bottomRows(n), both.bottomRows(n));
}

}  // namespace skysift
