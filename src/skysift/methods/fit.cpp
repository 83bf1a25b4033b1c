#include "skysift/methods/fit.h"

#include "skysift/core/log.h"
#include "skysift/grid/binning.h"
#include "skysift/methods/chosen_strength.h"
#include "skysift/methods/coverage.h"
#include "skysift/methods/regression.h"
#include "skysift/methods/textbook.h"

namespace skysift {
namespace {

double modes_per_area(const Plan& plan, int band, const Stack& stack) {
  return modes_in(plan.windows[band], *stack.basis) / stack.basis->area;
}

/// The size of the cells that a band's moments are summed in.
double cell_side(const Plan& plan, int band, const Stack& stack) {
  const Grid& grid = *stack.grid;
  const double density = modes_per_area(plan, band, stack);
  const double of_few = std::max(2 * grid.pixel_size(), std::sqrt(grid.area() / 150));
  if (!is_local(plan.options.domain)) return of_few;
  if (plan.options.textbook) {
    return std::max(std::min(textbook_sigma(plan, band, density) / 3, 0.15),
                    1.5 * grid.pixel_size());
  }
  // A map with all its scales stays correlated over many pixels.
  if (plan.options.domain == Domain::kLocal) {
    return std::min(std::max(16 * grid.pixel_size(), std::sqrt(grid.area() / 12000)), of_few);
  }
  // Small cells follow the foregrounds closely, but they grow where they would be past counting.
  constexpr double kModesPerCell = 3;
  const double modes = density * grid.area();
  return std::sqrt(grid.area() / std::min(modes / kModesPerCell, std::max(3000.0, modes / 1000)));
}

/// Sums `measure(stack)` over the terms.
template <class Measure>
std::vector<Moments> total(const std::vector<Term>& terms, Measure measure) {
  std::vector<Moments> sum = measure(*terms[0].stack);
  for (const Term& term : std::span(terms).subspan(1)) {
    const std::vector<Moments> more = measure(*term.stack);
    for (size_t j = 0; j < sum.size(); ++j) sum[j].products += term.sign * more[j].products;
  }
  return sum;
}

/// One band's moments over the cells of the sky, where `weight` (on the stack's grid) counts.
CellData measure_band(const Plan& plan, int band, const Evidence& evidence, BandCache& cache,
                      const Pyramid& weight) {
  const Stack& stack = cache.stack();
  const GridPtr grid = cache.grid(band);
  const Rings cells = grid->cells(std::max(cell_side(plan, band, stack), grid->pixel_size()));
  const Map on_grid = weight.on(*grid);
  const auto measure = [&](const Stack& term) {
    const Vector used = plan.scale.col(band).head(term.size());
    Moments moments = sky_moments(
        &term == &stack ? cache.maps(band, used) : cache.maps_of(term, band, used), on_grid, cells);
    moments.modes_per_weight = modes_per_area(plan, band, stack);
    return std::vector{std::move(moments)};
  };
  CellData data;
  if (evidence.noise != nullptr) data.noise = std::move(measure(*evidence.noise)[0]);
  data.sky = std::move(total(evidence.terms, measure)[0]);
  // Without bands, scales larger than a cell would carry its signal past the hole around it.
  if (!plan.options.textbook && !has_bands(plan.options.domain)) {
    data.all_scales = data.sky;
    data.sky.centre(data.sky.means());
  }
  if (!(data.sky.weight.sum() > 0)) refuse("band {}: the mask leaves nothing to fit", band);
  return data;
}

Fit fit_over_sky(const Plan& plan, const Evidence& evidence, BandCache& cache, MapView weight) {
  const Pyramid weights(cache.stack().grid, weight);
  std::vector<CellData> bands;
  Progress progress("measuring the bands");
  for (int j = 0; j < plan.size(); ++j) {
    progress.update(plan.work_below(j));
    bands.push_back(measure_band(plan, j, evidence, cache, weights));
  }
  Fit fit;
  for (int j = 0; j < plan.size(); ++j) {
    const Moments& moments = bands[j].for_model();
    fit.covariances.emplace_back(pool(moments, Vector::Ones(moments.size())).covariance /
                                 moments.modes_per_weight);
    if (plan.options.textbook) fit.weights.push_back(textbook_cells(plan, j, moments));
  }
  if (!plan.options.textbook) fit.weights = fit_by_coverage(plan, cache.stack(), bands);
  return fit;
}

/// Each wedge of modes gets weights fitted to the other wedges.
Fit fit_wedges(const Plan& plan, const Evidence& evidence) {
  const int lmin = plan.options.textbook && evidence.terms[0].stack->grid->curved() ? 0 : 2;
  const std::vector<Moments> moments = total(
      evidence.terms, [&](const Stack& term) { return wedge_moments(term, plan.windows, lmin); });
  std::vector<BandWeights> result;
  if (plan.options.textbook) {
    for (int j = 0; j < plan.size(); ++j) result.push_back(textbook_band(plan, j, moments[j]));
    return {result, {}};
  }
  const auto samples_of = [&](const Vector& share) {
    std::vector<Sample> samples;
    for (const Moments& band : moments) samples.push_back(mended(plan, pool(band, share)));
    return samples;
  };
  const std::vector<Sample> whole = samples_of(Vector::Ones(kFolds));
  ModelData data{whole, {}};
  if (evidence.noise != nullptr) data.noise = band_samples(*evidence.noise, plan.windows);
  const Regression regression(plan, whole, &data);
  result.resize(plan.size(), {std::nullopt, Matrix(moments[0].channels(), kFolds), {}});
  std::vector<std::vector<Sample>> samples;
  for (Index fold = 0; fold < kFolds; ++fold)
    samples.push_back(samples_of(Vector::Ones(kFolds) - Vector::Unit(kFolds, fold)));
  const std::vector<Matrix> beta = fit_folds(regression, samples);
  parallel_for(kFolds, [&](Index fold) {
    for (int j = 0; j < plan.size(); ++j)
      result[j].weights.col(fold) = regression.weights(j, beta[fold].col(j), whole[j].covariance);
  });
  for (BandWeights& band : result) band.mean = band.weights.rowwise().mean();
  for (int j = 0; j < plan.size() && plan.options.chooses_strengths(); ++j)
    choose_strengths(plan, j, whole[j], data.noise[j], result[j]);
  Fit fit{std::move(result), {}};
  for (const Sample& band : whole) fit.covariances.push_back(band.covariance);
  return fit;
}

Map region_weight(const Stack& stack, const Regions& regions, int region) {
  Map weight = stack.weight;
  weight.resize(regions.labels.size(), 1);
  for (size_t i = 0; i < weight.size(); ++i) {
    const bool fitted = regions.fits.empty()
                            ? regions.labels[i] == static_cast<float>(region)
                            : region < 24 && (static_cast<int>(regions.fits[i]) >> region & 1) != 0;
    if (!fitted) weight[i] = 0;
  }
  return weight;
}

}  // namespace

Fit fit_weights(const Plan& plan, const Evidence& evidence, const Regions& regions,
                BandCache& maps) {
  const Stack& stack = maps.stack();
  if (plan.options.domain == Domain::kHarmonic) return fit_wedges(plan, evidence);
  if (regions.labels.empty()) return fit_over_sky(plan, evidence, maps, stack.weight);
  const Vector zero = Vector::Zero(stack.size());
  Fit result{{static_cast<size_t>(regions.size()), {std::nullopt, zero, zero}}, {}};
  for (int region = count(result.weights) - 1; region >= 0; --region) {
    if (!(array(regions.labels) == static_cast<float>(region)).any()) continue;
    Fit one = within(std::format("region {}", region), [&] {
      return fit_over_sky(plan, evidence, maps, region_weight(stack, regions, region));
    });
    result.weights[region] = std::move(one.weights[0]);
    result.covariances = std::move(one.covariances);
  }
  return result;
}

}  // namespace skysift
