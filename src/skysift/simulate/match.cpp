// Fits the simulator's levels to a sky by restricted maximum likelihood: the Gaussian likelihood of
// the signal-free combinations of channels, which the target cannot enter.
#include "skysift/simulate/match.h"

#include <Eigen/Cholesky>

#include "skysift/core/parallel.h"
#include "skysift/simulate/cmb.h"
#include "skysift/simulate/galaxy.h"
#include "skysift/simulate/sampling.h"
#include "skysift/simulate/sources.h"

namespace skysift {
namespace {

constexpr int kIterations = 120;
constexpr double kMostModes = 60;  // so that the many small-scale modes do not outvote the rest
constexpr double kPriorModes = 4;  // holds a level that the channels cannot see near its default

/// A part of the channels' covariance, with a free level in each tile.
struct Term {
  std::string parameter;  ///< the range that it sets; empty for a nuisance
  double usual;           ///< D_ell at the pivot
  double pivot;
  double slope;
  Matrix colours;  ///< the channels' covariance for unit power

  double power(double ell) const { return unit_power(pivot) * std::pow(ell / pivot, slope); }
};

/// The simulator's components. Each has a term for its mean spectrum, and a nuisance for the spread
/// of spectra, which would otherwise pass for noise.
std::vector<Term> model_terms(const Sky& sky, bool polarized) {
  constexpr int kSpectra = 64;
  const Ranges& ranges = default_ranges();
  Draw usual;
  for (const auto& [name, range] : ranges) usual[name] = range.at(0.5);
  const auto spread = [&](const std::string& name) -> Emission::Values {
    Random random = Random(0).stream(name);
    return Emission::Values::NullaryExpr(
        kSpectra, [&] { return static_cast<float>(ranges.at(name).at(random.uniform())); });
  };
  std::vector<Term> terms;
  const auto add = [&](const std::string& name, double pivot, double slope,
                       const Emission& emission) {
    Matrix spectra(count(sky.channels), kSpectra);
    for (int i = 0; i < count(sky.channels); ++i) {
      spectra.row(i) = emission.in(compress(sky.channels[i].bandpass)).cast<double>().transpose();
    }
    const Vector mean = spectra.rowwise().mean();
    spectra.colwise() -= mean;
    terms.push_back({name, usual[name], pivot, slope, mean * mean.transpose()});
    terms.push_back(
        {"", usual[name], pivot, slope, spectra.lazyProduct(spectra.transpose()) / kSpectra});
  };
  for (const Component component : kGalactic) {
    const std::string name = name_of(component);
    const std::string power = name + (polarized ? ".power_ee" : ".power");
    if (!ranges.contains(power)) continue;
    add(power, kGalaxyEll, usual[name + ".slope"],
        galactic_emission(component, pivot_ghz(component), usual, [&](const std::string& key) {
          return spread(std::format("{}.{}", name, key));
        }));
  }
  add("radio.power", kSourceEll, 0, Emission::power_law(kSourceGhz, spread("radio.beta")));
  if (polarized) {
    const double share = square(usual["radio.polarization"]) / 2;
    for (Term& term : std::span(terms).last(2)) term.colours *= share;
    return terms;
  }
  const Emission cib =
      Emission::modified_black_body(kSourceGhz, spread("cib.beta"), spread("cib.temperature"));
  add("cib.power", kSourceEll, usual["cib.slope"], cib);
  add("cib.shot_power", kSourceEll, 0, cib);
  const Vector y = sky.response(Spectrum("y")) / Spectrum("y").response({Bandpass(kSourceGhz)})[0];
  terms.push_back({"", usual["tsz.power"], kSourceEll, -1.6, y * y.transpose()});
  return terms;
}

struct Levels {
  Matrix foregrounds;  ///< term by tile
  Matrix noise;        ///< N_ell, channel by ring
};

/// The inverse of a covariance within the combinations that null `signal`.
Matrix signal_free_inverse(const Matrix& covariance, const Vector& signal) {
  const Vector scale = covariance.diagonal().cwiseSqrt().cwiseInverse();
  Matrix unit = scale.asDiagonal() * covariance * scale.asDiagonal();
  unit.diagonal().array() += 1e-10;
  Matrix inverse = unit.llt().solve(Matrix::Identity(unit.rows(), unit.cols()));
  inverse = scale.asDiagonal() * inverse * scale.asDiagonal();
  const Vector weights = inverse * signal;
  return inverse - weights * weights.transpose() / weights.dot(signal);
}

/// The CMB's C_ell near each ring: a foreground, where y is the target.
Vector cmb_power(const std::vector<RingPower>& rings) {
  Vector power(count(rings));
  for (int r = 0; r < count(rings); ++r) power[r] = shipped_temperature_power(rings[r].ell);
  return power;
}

/// Each step multiplies a level by the root of its observed over its expected share of the
/// likelihood's gradient, which keeps it positive.
Levels fit(const std::vector<RingPower>& rings, const std::vector<Term>& terms,
           const Vector& target, const Vector& cmb) {
  const Index tiles = count(rings[0].tiles);
  const Index channels = target.size();
  Levels levels = {Matrix(count(terms), tiles), Matrix::Constant(channels, count(rings), 1e-40)};
  for (int t = 0; t < count(terms); ++t) levels.foregrounds.row(t).setConstant(terms[t].usual);
  std::vector<std::vector<Matrix>> parts(rings.size());
  for (int r = 0; r < count(rings); ++r) {
    const RingPower& ring = rings[r];
    for (const Matrix& tile : ring.tiles) levels.noise.col(r) += tile.diagonal() / tiles;
    for (const Term& term : terms) {
      parts[r].emplace_back(term.power(ring.ell) * ring.beams.asDiagonal() * term.colours *
                            ring.beams.asDiagonal());
    }
  }
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    std::vector<Matrix> noise_seen(tiles, levels.noise);
    std::vector<Matrix> noise_expected(tiles, levels.noise);
    parallel_for(tiles, [&](Index tile) {
      auto level = levels.foregrounds.col(tile);
      Vector seen = Vector::Zero(level.size());
      Vector expected = seen;
      for (int r = 0; r < count(rings); ++r) {
        const RingPower& ring = rings[r];
        Matrix model = cmb[r] * ring.beams * ring.beams.transpose();
        model.diagonal() += levels.noise.col(r);
        for (int t = 0; t < count(terms); ++t) model += level[t] * parts[r][t];
        const Matrix inverse = signal_free_inverse(model, ring.beams.cwiseProduct(target));
        const Matrix whitened = inverse * ring.tiles[tile] * inverse;
        const double weight = std::min(ring.modes, kMostModes);
        for (int t = 0; t < count(terms); ++t) {
          seen[t] += weight * level[t] * whitened.cwiseProduct(parts[r][t]).sum();
          expected[t] += weight * level[t] * inverse.cwiseProduct(parts[r][t]).sum();
        }
        // Tiles far above the model count for less, lest a few bright ones set the noise.
        const double excess = inverse.cwiseProduct(ring.tiles[tile]).sum() / (channels - 1);
        noise_seen[tile].col(r) =
            whitened.diagonal().cwiseMax(0) / std::sqrt(std::max(1.0, excess / 2));
        noise_expected[tile].col(r) = inverse.diagonal().cwiseMax(0);
      }
      for (int t = 0; t < count(terms); ++t) {
        const double above = level[t] / (level[t] + terms[t].usual);
        level[t] *= std::sqrt((std::max(0.0, seen[t]) + kPriorModes * (1 - above)) /
                              (std::max(0.0, expected[t]) + kPriorModes * above));
      }
    });
    for (Index tile = 1; tile < tiles; ++tile) {
      noise_seen[0] += noise_seen[tile];
      noise_expected[0] += noise_expected[tile];
    }
    const Eigen::ArrayXXd ratio = noise_seen[0].array() / noise_expected[0].array().max(1e-300);
    levels.noise = (levels.noise.array() * ratio.max(1e-4).min(1e4).sqrt()).max(1e-40);
  }
  return levels;
}

/// Sets a range to cover the faint and the bright tiles, with room to spare.
void cover(Range& range, Vector levels) {
  std::ranges::sort(levels);
  const Index skipped = levels.size() / 10;
  const double middle = levels[levels.size() / 2];
  const double low = std::min(levels[skipped] / 1.5, middle / 3);
  const double high = std::max(levels[levels.size() - 1 - skipped] * 2, middle * 3);
  range.set(std::clamp(low, range.least, range.most), std::clamp(high, range.least, range.most));
}

Noise noise_of(const std::vector<RingPower>& rings, Vector power) {
  // On large scales foregrounds can hide a channel's noise from the fit, but it is still there.
  for (Index r = power.size() / 2; r-- > 0;) power[r] = std::max(power[r], 0.8 * power[r + 1]);
  const double level = power[power.size() / 2];
  Noise noise = {.uk_arcmin = std::sqrt(level) / kArcmin};
  for (int r = 0; r < count(rings); ++r) {
    noise.ell.push_back(rings[r].ell);
    noise.log_colour.push_back(std::log(power[r] / level));
  }
  return noise;
}

void check_request(const Sky& sky, Field field, const Spectrum& target) {
  for (const Channel& channel : sky.channels) {
    if (channel.is_template) {
      refuse(
          "channel {} is a template, which cannot be simulated; leave it out, or train on a "
          "patch set that includes it",
          channel.name);
    }
  }
  if (target.name() != "cmb" && (target.name() != "y" || field != Field::kT)) {
    refuse(
        "skies are simulated for the target cmb, or y in temperature, not for {} in {}; train "
        "on a patch set",
        target.name(), name_of(field));
  }
  sky.check(field);
}

}  // namespace

Simulation matching_simulation(const Sky& sky, Field field, const Spectrum& target, int size,
                               double pixel_arcmin, uint64_t seed) {
  check_request(sky, field, target);
  Simulation simulation;
  simulation.count = 1'000'000'000;
  simulation.seed = seed;
  simulation.field = field;
  simulation.size = size;
  simulation.pixel_arcmin = pixel_arcmin;
  simulation.beam = sky.beam.value();
  simulation.common_beam = false;
  simulation.apply_gains = false;
  if (target.name() == "y") simulation.tsz = target;
  for (const Channel& channel : sky.channels) {
    simulation.channels.push_back(
        {channel.name, channel.bandpass, channel.beam, channel.gain_error});
  }
  simulation.check();

  const bool polarized = field != Field::kT;
  const std::vector<RingPower> rings = sample_power(sky, polarized, size, pixel_arcmin);
  const std::vector<Term> terms = model_terms(sky, polarized);
  const Levels levels =
      fit(rings, terms, sky.response(target), cmb_power(rings) * (target.name() == "y" ? 1 : 0));
  for (int i = 0; i < count(sky.channels); ++i) {
    SimulatedChannel& channel = simulation.channels[i];
    channel.noise = channel.polarized_noise = noise_of(rings, levels.noise.row(i));
  }
  Ranges& ranges = simulation.ranges;
  for (int t = 0; t < count(terms); ++t) {
    const std::string& name = terms[t].parameter;
    // What was measured is the mean of E and B.
    const double to_ee = name.ends_with("_ee") ? 1.3 : 1;
    if (!name.empty()) cover(ranges.at(name), levels.foregrounds.row(t) * to_ee);
  }
  // Real counts give 3 uK^2 below 15 mJy, so more power means that brighter sources were left in.
  const double cut = 15 * std::pow(ranges.at("radio.power").at(0.5) / 3, 1 / 0.85);
  ranges.at("radio.flux_cut_mjy")
      .set(std::clamp(cut / 3, 1.0, 1e3), std::clamp(cut * 5, 20.0, 1e4));
  ranges.at("noise.scale").set(0.8, 1.25);
  ranges.at("noise.channel_scatter").set(0.1, 0.1);
  ranges.at("noise.contrast").set(0, 0.25);
  return simulation;
}

}  // namespace skysift
