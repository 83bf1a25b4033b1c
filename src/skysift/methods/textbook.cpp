#include "skysift/methods/textbook.h"

#include "skysift/core/parallel.h"
#include "skysift/methods/neighbourhood.h"

namespace skysift {
namespace {

Vector textbook_weights(const Plan& plan, int band, const Split& split, const Matrix& covariance) {
  const Vector zero = Vector::Zero(covariance.rows());
  const Vector weights = solve(split, covariance, zero);
  return plan.partial(band) ? solve(plan.split(band, weights), covariance, zero) : weights;
}

}  // namespace

double textbook_sigma(const Plan& plan, int band, double modes_per_area) {
  const auto& given = plan.options.kernel_arcmin;
  if (!given.empty())
    return given[std::min(band, count(given) - 1)] * kArcmin / std::sqrt(8 * std::numbers::ln2);
  const auto fitted = static_cast<double>(std::max<Index>(1, plan.split(band).free.cols()));
  return std::min(kPi,
                  std::sqrt(2 * fitted / (4 * kPi * modes_per_area * plan.options.bias_tolerance)));
}

BandWeights textbook_band(const Plan& plan, int band, const Moments& moments) {
  const Sample whole = pool(moments, Vector::Ones(moments.size()));
  const Split split = plan.split(band);
  if (whole.modes > 0 && singular(split, whole.covariance)) {
    refuse(
        "band {}: the channels' covariance is singular, so textbook weights are undetermined; "
        "some channels repeat others, or the band has too few modes",
        band);
  }
  const Vector weights = textbook_weights(plan, band, split, whole.covariance);
  return {std::nullopt, weights, weights};
}

BandWeights textbook_cells(const Plan& plan, int band, Moments moments) {
  const Rings& cells = *moments.cells;
  if (!is_local(plan.options.domain)) {
    moments.centre(
        (moments.sums.rowwise().sum() / moments.weight.sum()).replicate(1, cells.size()));
    return textbook_band(plan, band, moments);
  }
  // The Galaxy is bright enough to show through the kernel's far tail.
  const Neighbourhood around{textbook_sigma(plan, band, moments.modes_per_weight), 5, 0,
                             cells.curved()};
  Matrix means(moments.channels(), cells.size());
  parallel_for(count(cells.rings()), [&](Index row) {
    const Ring& ring = cells.rings()[row];
    means.middleCols(ring.first, ring.count) = around.means(moments, moments.sums, ring).first;
  });
  moments.centre(means);
  BandWeights result = textbook_band(plan, band, moments);
  result.cells = cells;
  result.weights = result.mean.replicate(1, cells.size());
  const Split split = plan.split(band);
  parallel_for(count(cells.rings()), [&](Index row) {
    Index cell = cells.rings()[row].first;
    for (const Sample& sample : around.samples(moments, cells.rings()[row])) {
      if (sample.modes > 1e-3)
        result.weights.col(cell) = textbook_weights(plan, band, split, sample.covariance);
      ++cell;
    }
  });
  return result;
}

}  // namespace skysift
