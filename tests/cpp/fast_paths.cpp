// Fast paths, against the plain ways to the same numbers.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <Eigen/LU>

#include "skysift/core/dense.h"
#include "skysift/grid/sphere.h"
#include "skysift/grid/tangent.h"
#include "skysift/methods/neighbourhood.h"

namespace skysift {
namespace {

Matrix scrambled(Index rows, Index columns) {
  return Matrix::NullaryExpr(
      rows, columns, [](Index i, Index j) { return std::sin(square(1.0 + 3 * i + 7.1 * j)); });
}

TEST(Dense, EqualsEigenOnEveryInstructionSet) {
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    for (const Index n : {1, 7, 29, 131}) {
      const Matrix root = scrambled(n, 2 * n + 1);
      const Matrix positive = root * root.transpose();
      EXPECT_TRUE(times_transposed(root, root).isApprox(positive, 1e-13));
      EXPECT_TRUE(positive_inverse(positive).isApprox(positive.inverse(), 1e-10));
      Matrix factor = positive;
      ASSERT_TRUE(factorise(factor));
      EXPECT_TRUE((positive * solve_factorised(factor, root.col(0))).isApprox(root.col(0), 1e-10));
      factor = positive;
      factor(n - 1, n - 1) = -1;
      EXPECT_FALSE(factorise(factor));
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Neighbourhood, EqualsASumOverAllCells) {
  const Rings cells = healpix_grid(16)->cells(0.2);
  const Matrix values = scrambled(11, cells.size());
  const Moments moments{cells, {}, {}, scrambled(cells.size(), 1).cwiseAbs()};
  for (const double sigma : {0.21, 1.3}) {
    const Neighbourhood around{sigma, 2.5, 0.31};
    for (const Ring& ring : cells.rings()) {
      const auto [means, weights] = around.means(moments, values, ring);
      for (int i = 0; i < ring.count; ++i) {
        const Vector shares = Vector::NullaryExpr(cells.size(), [&](Index other) {
          const double apart = cells.distance(cells.point(ring.first + i), cells.point(other));
          return apart < 0.31 || apart > 2.5 * sigma ? 0 : std::exp(-square(apart / sigma) / 2);
        });
        EXPECT_NEAR(weights[i] / shares.dot(moments.weight), 1, 1e-6);
        EXPECT_TRUE((means.col(i) * weights[i]).isApprox(values * shares, 1e-6));
      }
    }
  }
}

TEST(LocalModes, FilterAndSplitEFromBAsSphericalHarmonicsDo) {
  constexpr int kLmax = 700;
  Window window(kLmax + 1);
  for (int ell = 0; ell <= kLmax; ++ell) window[ell] = std::exp(-square((ell - 350) / 100.0));
  for (const double y : {1.3, 0.4, 0.0}) {
    const Point centre{y, 0.02};
    const GridPtr field = healpix_grid(512, Box{y, y, centre.x, centre.x}.grown(0.1));
    const GridPtr local = with_local_modes(*field);
    ASSERT_NE(local, nullptr);
    std::vector<Map> maps(2, Map(field->size()));
    for (Index i = 0; i < field->size(); ++i) {
      const double envelope = std::exp(-square(field->distance(centre, field->point(i)) / 0.03));
      for (int k = 0; k < 2; ++k) maps[k][i] = envelope * std::sin(square(1.0 + k + 3 * i));
    }
    for (const Spin spin : {Spin::kZero, Spin::kTwo}) {
      const auto first_alone = [&](const Grid& grid) {
        const BasisPtr basis = grid.basis(kLmax);
        const std::vector<Modes> modes = grid.analyse(spin, views(maps), *basis, window);
        return grid.synthesise(spin, {modes[0], MapView()}, *basis, all_pass(kLmax))[0];
      };
      const Map expected = first_alone(*field);
      const Map found = first_alone(*local);
      EXPECT_LT((array(found) - array(expected)).matrix().norm(),
                0.01 * array(expected).matrix().norm())
          << y;
    }
  }
  EXPECT_EQ(with_local_modes(*healpix_grid(64, Box{1, 2, 0, 1})), nullptr);
}

}  // namespace
}  // namespace skysift
