#include "skysift/ilc/ilc.h"

#include "skysift/core/log.h"
#include "skysift/ilc/estimator.h"
#include "skysift/ilc/splits.h"

namespace skysift {
namespace {

/// Gives each solution's estimate of the whole maps its splits, which are each prepared only once.
/// `first` may hold the first of them, prepared already.
std::vector<Estimate> with_splits(std::vector<Applied> wholes, std::span<const Solution> solutions,
                                  Splits& splits, std::unique_ptr<PreparedSky> first = nullptr) {
  std::vector<std::vector<Applied>> parts(solutions.size());
  splits.visit([&](Sky sky) {
    std::unique_ptr<PreparedSky> prepared = std::move(first);
    for (size_t k = 0; k < solutions.size(); ++k) {
      if (prepared) {
        prepared->adopt(solutions[k]);
      } else {
        prepared = std::make_unique<PreparedSky>(std::exchange(sky, {}), solutions[k]);
      }
      parts[k].push_back(splits.applied(prepared->apply(solutions[k]), *prepared));
    }
  });
  std::vector<Estimate> estimates;
  for (size_t k = 0; k < solutions.size(); ++k)
    estimates.push_back(splits.add_to(std::move(wholes[k]), std::move(parts[k])));
  return estimates;
}

/// The options' own deprojections must be among the longest lists of the scan.
std::vector<Separation> separate(Sky sky, const IlcOptions& options,
                                 const std::vector<std::vector<Deprojection>>& scan,
                                 const Sky* simulation) {
  Progress progress(scan.size() > 1 ? "scanning" : "separating");
  progress.update(0, "preparing the sky");
  Splits splits(sky, options.field);
  // Preparing and applying take about as long as each other. Splits repeat those, but not the fit.
  constexpr double kFit = 1.7;
  const double stages = (1 + count(scan)) * (splits.empty() ? 1 : 2) + kFit * count(scan);
  double done = 0;
  std::optional<Estimator> estimator(std::in_place, std::move(sky), options, simulation,
                                     Purify::kSum);
  std::vector<Solution> solutions;
  std::vector<Applied> wholes;
  for (const std::vector<Deprojection>& deprojections : scan) {
    progress.update(++done / stages);
    if (scan.size() > 1) estimator->deproject(deprojections);
    solutions.push_back(estimator->fit());
    done += kFit;
    progress.update(done / stages);
    wholes.push_back(splits.applied(estimator->sky().apply(solutions.back()), estimator->sky()));
  }
  progress.update(++done / stages, "the splits");
  std::unique_ptr<PreparedSky> first = splits.only_noise() ? estimator->take_noise() : nullptr;
  estimator.reset();
  std::vector<Estimate> estimates =
      with_splits(std::move(wholes), solutions, splits, std::move(first));
  std::vector<Separation> result;
  for (size_t k = 0; k < scan.size(); ++k)
    result.push_back({std::move(estimates[k]), std::move(solutions[k])});
  return result;
}

}  // namespace

Separation ilc(Sky sky, const IlcOptions& options, const Sky* simulation) {
  return std::move(separate(std::move(sky), options, {options.deproject}, simulation)[0]);
}

std::vector<Separation> ilc_scan(Sky sky, IlcOptions options,
                                 const std::vector<std::vector<Deprojection>>& scan) {
  if (scan.empty() || std::ranges::any_of(scan, &std::vector<Deprojection>::empty))
    refuse("a scan needs one step or more, and each must deproject something");
  options.deproject = std::ranges::max(scan, {}, &std::vector<Deprojection>::size);
  return separate(std::move(sky), options, scan, nullptr);
}

Estimate Replay::apply(Sky sky) const {
  Progress progress("separating");
  progress.update(0, "preparing the sky");
  Splits splits(sky, solution_.options.field);
  const double stages = splits.empty() ? 2 : 4;
  std::vector<Applied> whole;
  {
    PreparedSky prepared(std::move(sky), solution_);
    progress.update(1 / stages);
    whole.push_back(splits.applied(prepared.apply(solution_), prepared));
  }
  progress.update(2 / stages, "the splits");
  return std::move(with_splits(std::move(whole), {&solution_, 1}, splits)[0]);
}

Estimate replay(Sky sky, Solution solution) {
  return Replay(std::move(solution)).apply(std::move(sky));
}

}  // namespace skysift
