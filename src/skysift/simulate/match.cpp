#include "skysift/simulate/match.h"

#include "skysift/grid/binning.h"
#include "skysift/grid/flat.h"
#include "skysift/simulate/galaxy.h"
#include "skysift/simulate/levels.h"
#include "skysift/sky/patch_set.h"

namespace skysift {
namespace {

constexpr int kLargestPatch = 256;

/// The low, middle and high values over tiles, without the outermost tenths.
struct Spread {
  explicit Spread(Vector values) {
    std::ranges::sort(values);
    const Index skipped = values.size() / 10;
    low = values[skipped];
    middle = values[values.size() / 2];
    high = values[values.size() - 1 - skipped];
  }

  double low, middle, high;
};

void set_within_bounds(Range& range, double low, double high) {
  range.set(std::clamp(low, range.least, range.most), std::clamp(high, range.least, range.most));
}

/// Sets a range to cover the faint and the bright tiles, and at least a factor either way.
void cover(Range& range, const Spread& tiles, double factor) {
  const double room = std::pow(factor, 0.55);
  set_within_bounds(range, std::min(tiles.low / room, tiles.middle / factor),
                    std::max(tiles.high * room, tiles.middle * factor));
}

/// A parameter that the channels cannot measure keeps about its default range.
void match_spectrum(Ranges& ranges, const std::string& name,
                    const FittedForeground::Parameter& fitted) {
  Range& range = ranges.at(name);
  const Spread means(fitted.mean);
  const double room =
      std::max(std::numbers::sqrt3 * Spread(fitted.error).middle, (range.high - range.low) / 8);
  set_within_bounds(range, means.low - room, means.high + room);
  cover(ranges.at(scatter_name(name)), Spread(fitted.scatter), 2);
}

/// Whether a foreground is out of the channels' sight, or is plainly not in the maps.
bool absent(const FittedForeground& fitted) {
  const double share = Spread(fitted.share).high;
  const double faintest = default_ranges().at(fitted.power_range).low;
  return share < 0.02 || (share < 0.3 && Spread(fitted.power).high < faintest / 10);
}

/// `one_sky` says that the tiles are of one sky, whose sources are alike everywhere.
void match_foregrounds(Simulation& simulation, const std::vector<FittedForeground>& foregrounds,
                       bool one_sky) {
  Ranges& ranges = simulation.ranges;
  std::set<Component> present = {Component::kCmb};
  if (simulation.field == Field::kT) present.insert({Component::kKsz, Component::kTsz});
  for (const FittedForeground& fitted : foregrounds) {
    // One tile's few clusters say little about a level that is well known.
    if (fitted.component == Component::kTsz) continue;
    if (!absent(fitted)) present.insert(fitted.component);
    // In polarization, what was measured is the mean of E and B.
    const double to_ee = fitted.power_range.ends_with("_ee") ? 1.3 : 1;
    cover(ranges.at(fitted.power_range), Spread(fitted.power * to_ee), 3);
    const bool galactic = std::ranges::count(kGalactic, fitted.component) > 0;
    if (galactic) simulation.colours[fitted.component] = fitted.colour;
    if (!galactic && !(one_sky && fitted.power_range == "cib.power")) continue;
    for (const auto& parameter : fitted.parameters)
      match_spectrum(ranges, name_of(fitted.component) + "." + parameter.key, parameter);
  }
  simulation.components = present;
  if (one_sky) ranges.at("cib.channel_scatter").set(0, 0.03);
  // Real counts give 3 uK^2 below 15 mJy, so more power means that brighter sources were left in.
  const double cut = 15 * std::pow(ranges.at("radio.power").at(0.5) / 3, 1 / 0.85);
  ranges.at("radio.flux_cut_mjy")
      .set(std::clamp(cut / 3, 1.0, 1e3), std::clamp(cut * 5, 20.0, 1e4));
}

Noise noise_of(const std::vector<RingPower>& rings, Vector power, bool measured) {
  // On large scales foregrounds can hide a channel's noise from the fit, but it is still there.
  for (Index r = power.size() / 2; !measured && r-- > 0;)
    power[r] = std::max(power[r], 0.8 * power[r + 1]);
  const double level = power[power.size() / 2];
  Noise noise = {.uk_arcmin = std::sqrt(level) / kArcmin};
  for (int r = 0; r < count(rings); ++r) {
    noise.colour.ell.push_back(rings[r].ell);
    noise.colour.logarithm.push_back(std::log(power[r] / level));
  }
  return noise;
}

/// The rms of the logarithm of the noise's amplitude, where there are hits to speak of.
double contrast_of(MapView hits) {
  const auto seen = array(hits) > 0.01F * array(hits).maxCoeff<Eigen::PropagateNumbers>();
  const auto logarithm = seen.select(array(hits), 1.0F).log().cast<double>() / 2;
  const auto pixels = static_cast<double>(seen.count());
  return std::sqrt(
      std::max(0.0, logarithm.square().sum() / pixels - square(logarithm.sum() / pixels)));
}

void check_request(const Sky& sky, Field field, const Spectrum& target) {
  for (const Channel& channel : sky.channels) {
    if (channel.is_template) {
      refuse(
          "channel {} is a template, which cannot be simulated; leave it out, or train on a "
          "patch set that includes it and holds the truth",
          channel.name);
    }
  }
  if (target.name() != "cmb" && (target.name() != "y" || field != Field::kT)) {
    refuse(
        "skies are simulated for the target cmb, or y in temperature, not for {} in {}; train "
        "on a patch set that holds the truth",
        target.name(), name_of(field));
  }
}

Simulation same_channels(const Sky& sky, Field field, const Spectrum& target, int size,
                         double pixel_arcmin) {
  check_request(sky, field, target);
  Simulation simulation;
  simulation.field = field;
  simulation.size = size;
  simulation.pixel_arcmin = pixel_arcmin;
  simulation.beam = sky.beam.value();
  simulation.common_beam = false;
  if (target.name() == "y") simulation.tsz = target;
  for (const Channel& channel : sky.channels) {
    simulation.channels.push_back(
        {channel.name, channel.bandpass, channel.beam, channel.gain_error});
  }
  simulation.check();
  return simulation;
}

void match_levels(Simulation& simulation, const Sky& sky, const Spectrum& target,
                  const std::vector<RingPower>& rings, bool one_sky) {
  const FittedLevels levels = fit_levels(sky, target, simulation.field != Field::kT, rings);
  match_foregrounds(simulation, levels.foregrounds, one_sky);
  // Noise that is there takes over at least the faintest map on small scales. Less than that is
  // what the model of the foregrounds left over, and would hide them from the network.
  if (levels.noise_share.tail((count(rings) + 1) / 2).maxCoeff() < 0.6) return;
  for (int i = 0; i < count(sky.channels); ++i) {
    SimulatedChannel& channel = simulation.channels[i];
    channel.noise = channel.polarized_noise =
        noise_of(rings, levels.noise.row(i), rings[0].noise.size() > 0 && rings[0].noise[i] > 0);
  }
  simulation.ranges.at("noise.scale").set(0.8, 1.25);
  simulation.ranges.at("noise.channel_scatter").set(0.1, 0.1);
  simulation.with_hits = sky.hits.has_value();
  set_within_bounds(simulation.ranges.at("noise.contrast"), 0,
                    std::max(0.25, sky.hits ? 1.5 * contrast_of(sky.hits->pixels.values) : 0));
}

}  // namespace

Simulation matching_simulation(const Sky& sky, Field field, const Spectrum& target, int size,
                               double pixel_arcmin) {
  Simulation simulation = same_channels(sky, field, target, size, pixel_arcmin);
  sky.check(field);
  match_levels(simulation, sky, target, sample_power(sky, field != Field::kT, size, pixel_arcmin),
               true);
  return simulation;
}

Simulation matching_simulation(const PatchSet& set, Field field, const Spectrum& target) {
  const Sky sky = set.patch(0).sky;
  sky.check(Field::kT);
  const Field seen = scalar_field(sky, field);
  const bool stokes = seen != Field::kT;
  const Grid& grid = *sky.finest().grid;
  const int size = std::min({count(grid.rings()), grid.rings()[0].count, kLargestPatch});
  Simulation simulation =
      same_channels(sky, stokes ? seen : field, target, size, grid.pixel_size() / kArcmin);
  simulation.with_stokes = stokes;
  simulation.lmax = find_band_limit(set);
  match_levels(simulation, sky, target, sample_power(set, stokes, simulation.lmax), false);
  return simulation;
}

}  // namespace skysift
