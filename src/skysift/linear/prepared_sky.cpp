#include "skysift/linear/prepared_sky.h"

#include "skysift/grid/binning.h"
#include "skysift/sky/strip.h"

namespace skysift {
namespace {

constexpr int kMaxRegions = 1000;

Regions place_regions(const Sky& sky, const Grid& grid) {
  if (!sky.regions)
    refuse("--domain regions needs a map of them: write regions = \"FILE.fits\" in the sky");
  Regions regions{place(*sky.regions, grid, output_frame(sky), -1, false), {}};
  const auto labels = array(regions.labels);
  if (!(labels == labels.round() && labels < kMaxRegions).all() || labels.maxCoeff() < 0) {
    refuse("regions must be whole numbers from 0 to {}", kMaxRegions - 1);
  }
  if (sky.region_fits) regions.fits = place(*sky.region_fits, grid, output_frame(sky), 0, false);
  return regions;
}

}  // namespace

PreparedSky::PreparedSky(Sky sky, const IlcOptions& options, Preparation& choices)
    : sky_(std::move(sky)) {
  build(options, choices);
  if (options.domain == Domain::kRegions) regions_ = place_regions(sky_, *stack().grid);
}

PreparedSky::PreparedSky(Sky sky, const Solution& solution) : sky_(std::move(sky)) {
  IlcOptions options = solution.options;
  resolve_defaults(sky_, options);
  solution.require_suited(sky_);
  sky_.bands = solution.choice;
  Preparation choices = solution.preparation;
  build(options, choices);
  regions_.labels = solution.regions;
  if (options.domain == Domain::kRegions && std::ssize(regions_.labels) != stack().grid->size())
    refuse("the saved regions are damaged");
  for (int j = 0; j < plan_.size() && has_bands(options.domain) && choices.steps.frozen; ++j) {
    for (int i = 0; i < plan_.channels && j < count(solution.fields[wanted()]); ++i) {
      if (plan_.scale(i, j) > 0 || solution.fields[wanted()][j].mean[i] == 0) continue;
      refuse("channel {}: its beam does not resolve band {}, in which the saved solution uses it",
             sky_.channels[i].name, j);
    }
  }
  replace_cut_modes(solution.cut_modes);
  add_sources(solution);
}

void PreparedSky::adopt(const Solution& solution) {
  replan(solution.options);
  add_sources(solution);
}

void PreparedSky::add_sources(const Solution& solution) {
  if (const auto& sources = solution.sources)
    add_templates(sources->templates(stack(), sources->white_maps(stack(), plan_.windows)),
                  sources->scale);
}

void PreparedSky::build(const IlcOptions& options, Preparation& choices) {
  output_ = sky_.finest().grid;
  instrument_ = describe_instrument(sky_);
  for (Channel& channel : sky_.channels) channel.splits.clear();
  impose(choices, sky_, options.field);
  dipoles_ = Dipoles(sky_, choices.levelled);
  if (options.field == Field::kT && choices.steps.flat_strips)
    unroll_strip(sky_, 1 + count(options.deproject));
  Sky with_maps = sky_;
  for (Channel& channel : sky_.channels) channel.maps = {};
  stacks_ = make_stacks(std::move(with_maps), stack_options(sky_, options, &choices));
  plan_.options = options;
  plan_ = make_plan(sky_, stack(), options);
  // A monopole or dipole that is still there would print the weights' pattern on the output. Those
  // that are left once they are fitted to enough of the sky are the Galaxy's, and belong with it.
  const bool levelled = 4 * choices.levelled.size() > output_->size();
  if (!options.textbook) lowest_ = !choices.steps.own_dipoles ? 1 : levelled ? 0 : 2;
}

std::vector<int> PreparedSky::fields() const {
  return plan_.options.field == Field::kQU ? std::vector{0, 1} : std::vector{wanted()};
}

BandCache& PreparedSky::bands(int field) {
  std::optional<BandCache>& cache = bands_.at(field);
  if (!cache) cache.emplace(plan_, stacks_[field], lowest_);
  return *cache;
}

void PreparedSky::replace_cut_modes(const std::array<std::optional<CutModes>, 2>& by_field) {
  for (int field = 0; field < count(stacks_); ++field) {
    if (by_field.at(field)) by_field.at(field)->apply(stacks_[field], *sky_.finest().grid);
  }
}

void PreparedSky::add_templates(std::vector<Modes> templates, double scale) {
  plan_.source_templates += count(templates);
  for (Modes& modes : templates) {
    stacks_[wanted()].add(std::move(modes), 0);
    add_channel(plan_, 0, scale);
  }
}

void PreparedSky::subtract(int field, const std::vector<Modes>& modes) {
  Stack& changed = stacks_.at(field);
  changed.pixels.clear();
  changed.matched.clear();
  for (int i = 0; i < plan_.channels; ++i) array(changed.modes.at(i)) -= array(modes.at(i));
  bands_.at(field).reset();
}

void PreparedSky::add_network(Modes modes, Pixels pixels, std::optional<Vector> weights) {
  const double response = weights ? 1 : 0;
  plan_.network_weights = std::move(weights);
  stacks_[wanted()].add(std::move(modes), response, std::move(pixels));
  add_channel(plan_, response, 1);
  plan_.guarded = true;
}

void PreparedSky::replan(const IlcOptions& options) {
  stacks_[wanted()].keep(plan_.channels);
  sky_.bands = plan_.choice;
  plan_ = make_plan(sky_, stack(), options);
  bands(wanted()).keep(plan_.channels);
}

Map PreparedSky::publish(Map map) const {
  if (!stack().observed.empty())
    array(map) = (array(stack().observed) > 0).select(array(map), kNoData);
  if (!regions_.labels.empty())
    array(map) = (array(regions_.labels) >= 0).select(array(map), kNoData);
  const Grid& output = *sky_.finest().grid;
  return output.size() == stack().grid->size()
             ? map
             : regrid_nearest(*stack().grid, map, output, kNoData);
}

/// They take the mean weights of the largest scales, which are within any Fourier cut.
void PreparedSky::restore_dipoles(Map& map, const Solution& solution) const {
  const Vector weights = plan_.own_weights(solution.fields[wanted()][0].mean);
  const auto& cut = solution.cut_modes[0];
  if (!cut) return dipoles_.restore(map, weights);
  const Matrix predictions = cut->predictions.col(0).reshaped(weights.size(), weights.size());
  if (!predictions.isZero(0)) return dipoles_.restore(map, predictions * weights);
  Map dipoles(map.size());
  dipoles_.restore(dipoles, weights);
  const Grid& image = *sky_.finest().grid;
  array(map) += array(dipoles) - array(MapView(stripes_in(image, dipoles, image, cut->cut)));
}

Estimate PreparedSky::apply(const Solution& solution) {
  const auto combined = [&](int field) {
    return combine(plan_, solution.fields.at(field), regions_, bands(field));
  };
  std::vector<Map> maps;
  if (plan_.options.field == Field::kQU) {
    const Modes e = combined(0).take_modes(stacks_[0]);
    const Modes b = combined(1).take_modes(stacks_[1]);
    const Basis& basis = *stack().basis;
    maps = stack().grid->synthesise(Spin::kTwo, {e, b}, basis, all_pass(basis.lmax));
  } else {
    maps.push_back(combined(wanted()).take_map(stack()));
  }
  for (Map& map : maps) {
    if (!array(map).allFinite()) refuse("the estimate is not finite; check the channels' units");
    map = publish(std::move(map));
  }
  restore_dipoles(maps[0], solution);
  return {
      output_,          output_frame(sky_), plan_.options.field,      plan_.options.target.unit(),
      std::move(maps),  stack().beam,       sky_.beam->fwhm_arcmin(), {},
      solution.findings};
}

}  // namespace skysift
