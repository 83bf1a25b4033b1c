#include "skysift/methods/pooling.h"

#include <Eigen/Cholesky>

#include "skysift/core/parallel.h"
#include "skysift/methods/priors.h"
#include "skysift/methods/regression.h"

namespace skysift {
namespace {

/// The factors on the odds of the learnt members at which each is expected as often as it is found.
/// That maximises the likelihood of all the patches.
Vector likeliest_odds(const std::vector<Verdict>& verdicts) {
  constexpr int kSteps = 200;
  constexpr double kLargest = 1e6;  // so skies far from the training set stay distrusted
  const Index members = verdicts[0].before.size();
  Eigen::ArrayXd factors = Eigen::ArrayXd::Ones(members);
  const auto scaled = [&](const Vector& shares) -> Eigen::ArrayXd {
    const Eigen::ArrayXd odds = shares.array() * factors;
    return odds / odds.sum();
  };
  // The usual odds count as much as one more patch, so a small set keeps close to them.
  const double usual = 1.0 / count(verdicts);
  for (int step = 0; step < kSteps; ++step) {
    Eigen::ArrayXd found = Eigen::ArrayXd::Constant(members, 1e-200);
    Eigen::ArrayXd expected = found;
    for (const auto& [before, after] : verdicts) {
      found += scaled(after) + usual * before.array();
      expected += (1 + usual) * scaled(before);
    }
    factors *= found / expected;
    factors = (factors / factors[members - 1]).min(kLargest);
  }
  return factors.head(members - 1);
}

}  // namespace

Pooling::Pooling(std::vector<Trial> trials) {
  if (trials.size() < 2) return;
  free_ = trials[0].plan.own_split().free;
  by_patch_.resize(trials.size());
  parallel_for(count(trials), [&](Index k) {
    const auto& [patch, plan, data] = trials[k];
    by_patch_[k] = {patch, Regression(plan, data.sky).shift_likelihoods(free_)};
  });
  std::vector<Verdict> verdicts(trials.size());
  parallel_for(count(trials), [&](Index k) {
    auto& [patch, plan, data] = trials[k];
    plan.options.prior->pooled.shifts = shifts_without(patch);
    verdicts[k] = Regression(plan, data.sky, &data).verdict();
  });
  std::erase_if(verdicts, [](const Verdict& one) { return one.after.size() == 0; });
  if (!verdicts.empty()) odds_ = likeliest_odds(verdicts);
}

Pooled Pooling::of_patch(Index patch) const { return {odds_, shifts_without(patch)}; }

std::vector<Shift> Pooling::shifts_without(Index patch) const {
  if (by_patch_.empty()) return {};
  std::vector<Shift> shifts;
  const Index p = free_.cols();
  const Index size = p + free_.rows();
  for (int kind = 0; kind < count(by_patch_[0].second); ++kind) {
    // The unknowns are the shift, and then the errors of calibration that the patches share.
    Likelihood sum{Matrix::Identity(size, size), Vector::Zero(size)};
    sum.precision.diagonal().head(p) /= square(kTypicalWeight);
    for (const auto& [other, likelihoods] : by_patch_) {
      if (other == patch) continue;
      sum.precision += likelihoods.at(kind).precision;
      sum.pull += likelihoods.at(kind).pull;
    }
    const Matrix covariance = sum.precision.ldlt().solve(Matrix::Identity(size, size));
    const Matrix root = covariance.topLeftCorner(p, p).llt().matrixL();
    shifts.push_back({free_ * covariance.topRows(p) * sum.pull, free_ * root});
  }
  return shifts;
}

}  // namespace skysift
