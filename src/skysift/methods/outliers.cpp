#include "skysift/methods/outliers.h"

#include <Eigen/Cholesky>

#include "skysift/core/parallel.h"
#include "skysift/grid/blank.h"

namespace skysift {

RobustScale scale_of(MapView map, MapView weight) {
  constexpr Index kSampled = 4000;
  std::vector<float> values;
  for (Index i = 0; i < std::ssize(map); i += std::ssize(map) / kSampled | 1) {
    if (weight.empty() || weight[i] > 0) values.push_back(map[i]);
  }
  if (values.empty()) values.push_back(0);
  return RobustScale(std::move(values));
}

std::vector<Index> pixels_above(MapView map, float level) {
  constexpr Index kStretch = 64;
  std::vector<Index> pixels;
  for (Index begin = 0; begin < std::ssize(map); begin += kStretch) {
    const auto stretch = array(map).segment(begin, std::min(kStretch, std::ssize(map) - begin));
    if (stretch.maxCoeff() <= level) continue;  // which vectorises
    for (Index i = 0; i < stretch.size(); ++i) {
      if (stretch[i] > level) pixels.push_back(begin + i);
    }
  }
  return pixels;
}

Map chi_square(const std::vector<Map>& maps, float threshold, MapView weight) {
  constexpr Index kSampled = 100000;
  const Index size = std::ssize(maps[0]);
  const Index n = count(maps);
  std::vector<Index> sampled;
  for (Index i = 0; i < size; i += size / kSampled | 1) {
    if (weight.empty() || weight[i] > 0) sampled.push_back(i);
  }
  Eigen::MatrixXf sample(count(sampled), n);
  for (Index k = 0; k < n; ++k) sample.col(k) = array(MapView(maps[k]))(sampled);
  Eigen::ArrayXf quiet = Eigen::ArrayXf::Ones(sample.rows());
  Eigen::MatrixXf whiten;
  for (int pass = 0; pass < 3; ++pass) {
    if (pass > 0) {
      quiet.setZero();
      for (const auto& row : whiten.rowwise()) quiet += (sample * row.transpose()).array().square();
      quiet = (quiet < threshold).cast<float>();
    }
    Eigen::MatrixXf covariance = Eigen::MatrixXf::Zero(n, n);
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j <= i; ++j)
        covariance(i, j) =
            (sample.col(i).array() * sample.col(j).array() * quiet).sum() / quiet.sum();
    }
    covariance.diagonal().array() += 1e-6F * covariance.trace() + 1e-30F;
    whiten = covariance.llt().matrixL().solve(Eigen::MatrixXf::Identity(n, n));
  }
  Map chi2 = blank_map(size);
  parallel_blocks(size, [&](Index begin, Index end) {
    auto sum = array(chi2).segment(begin, end - begin);
    Eigen::ArrayXf white(sum.size());
    for (Index i = 0; i < n; ++i) {
      white.setZero();
      for (Index j = 0; j <= i; ++j)
        white += whiten(i, j) * array(MapView(maps[j])).segment(begin, sum.size());
      sum += white.square();
    }
    if (!weight.empty()) sum *= array(weight).segment(begin, sum.size()).sign();
  });
  return chi2;
}

}  // namespace skysift
