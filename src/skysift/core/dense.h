#pragma once

#include "skysift/core/types.h"

namespace skysift {

// The dense algebra that a fit's time goes to, on the CPU's widest vectors.

/// a b'.
Matrix times_transposed(const Eigen::Ref<const Matrix>& a, const Eigen::Ref<const Matrix>& b);

/// Replaces the lower triangle of a symmetric matrix by its Cholesky factor, and spoils the upper.
/// False if the matrix is not positive.
bool factorise(Matrix& matrix);

/// Solves a system whose matrix was factorised.
Vector solve_factorised(const Matrix& factor, Vector right);

/// The inverse of a positive matrix; NaN if it is not one.
Matrix positive_inverse(const Matrix& matrix);

}  // namespace skysift
