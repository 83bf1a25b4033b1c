#include "skysift/methods/pooling.h"

#include <Eigen/Cholesky>

#include "skysift/core/parallel.h"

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

/// A patch that is refused here is left out. It is refused again, by its number, in its own turn.
void unless_refused(const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError&) {
    return;
  }
}

}  // namespace

Pooling::Pooling(std::vector<Trial> trials) {
  std::erase_if(trials, [](const Trial& one) { return !one.plan.options.prior; });
  if (trials.size() < 2) return;
  free_ = trials[0].plan.own_split().free;
  tried_.resize(trials.size());
  parallel_for(count(trials), [&](Index k) {
    tried_[k].patch = trials[k].patch;
    unless_refused([&] {
      auto shifts = Regression(trials[k].plan, trials[k].data.sky).shift_likelihoods(free_);
      const auto finite = [](const Likelihood& one) {
        return one.precision.allFinite() && one.pull.allFinite();
      };
      if (std::ranges::all_of(shifts, finite)) tried_[k].shifts = std::move(shifts);
    });
  });
  parallel_for(count(trials), [&](Index k) {
    Trial& trial = trials[k];
    if (auto& prior = trial.plan.options.prior) prior->pooled.shifts = shifts_without(trial.patch);
    unless_refused(
        [&] { tried_[k].verdict = Regression(trial.plan, trial.data.sky, &trial.data).verdict(); });
  });
  odds_ = odds_without(-1);
}

Pooled Pooling::of_patch(Index patch) const {
  const bool tried = std::ranges::count(tried_, patch, &Tried::patch) > 0;
  return {tried ? odds_without(patch) : odds_, shifts_without(patch)};
}

Vector Pooling::odds_without(Index patch) const {
  std::vector<Verdict> verdicts;
  for (const Tried& one : tried_) {
    if (one.patch != patch && one.verdict.after.size() > 0) verdicts.push_back(one.verdict);
  }
  return verdicts.empty() ? Vector() : likeliest_odds(verdicts);
}

std::vector<Shift> Pooling::shifts_without(Index patch) const {
  int kinds = 0;
  for (const Tried& one : tried_) kinds = std::max(kinds, count(one.shifts));
  std::vector<Shift> shifts;
  const Index p = free_.cols();
  const Index size = p + free_.rows();
  for (int kind = 0; kind < kinds; ++kind) {
    // The unknowns are the shift, and then the errors of calibration that the patches share.
    Likelihood sum{Matrix::Identity(size, size), Vector::Zero(size)};
    sum.precision.diagonal().head(p) /= square(kTypicalWeight);
    for (const Tried& other : tried_) {
      if (other.patch == patch || other.shifts.empty()) continue;
      sum.precision += other.shifts.at(kind).precision;
      sum.pull += other.shifts.at(kind).pull;
    }
    const Matrix covariance = sum.precision.ldlt().solve(Matrix::Identity(size, size));
    const Matrix root = covariance.topLeftCorner(p, p).llt().matrixL();
    shifts.push_back({free_ * covariance.topRows(p) * sum.pull, free_ * root});
  }
  return shifts;
}

}  // namespace skysift
