#include "skysift/jobs/learn/training_skies.h"

#include <random>

#include "skysift/grid/binning.h"
#include "skysift/grid/flat.h"
#include "skysift/io/patch_file.h"
#include "skysift/io/record_file.h"
#include "skysift/io/simulation_file.h"
#include "skysift/io/sky_file.h"
#include "skysift/jobs/maps.h"
#include "skysift/learn/reach.h"
#include "skysift/learn/tile.h"
#include "skysift/linear/solution.h"
#include "skysift/simulate/match.h"

namespace skysift {
namespace {

/// Simulated patches as a sky's tiles will be: miscalibrated, at one beam, and clear of the edges
/// at which changing a beam is inexact.
class TileSet : public PatchSet {
 public:
  TileSet(const Simulation& simulation, Spectrum target, int side, double pixel_arcmin, int seed,
          std::vector<double> fade_from)
      : source_(simulate_patches(simulation)),
        target_(std::move(target)),
        grid_(flat_grid(side, side, pixel_arcmin)),
        seed_(seed),
        reach_(std::move(fade_from)) {}

  Index size() const override { return source_->size(); }

  Patch patch(Index index) const override {
    Patch patch = source_->patch(index);
    Sky& sky = patch.sky;
    std::seed_seq seed{seed_, static_cast<int>(index)};
    std::mt19937_64 random(seed);
    for (Channel& channel : sky.channels)
      channel.to_uk *= 1 + channel.gain_error * std::normal_distribution()(random);

    const GridPtr wide = sky.finest().grid;
    const auto crop = [&](MapView map, double factor) {
      Map cut = regrid_nearest(*wide, map, *grid_, 0);
      array(cut) *= static_cast<float>(factor);
      return cut;
    };
    std::vector<Stokes> maps(sky.channels.size());
    for (const auto plane : {&Stokes::t, &Stokes::q, &Stokes::u, &Stokes::temperature}) {
      if ((sky.channels[0].maps.*plane).empty()) continue;
      Sky scalar = sky;
      for (Channel& channel : scalar.channels) channel.maps.t = channel.maps.*plane;
      const Stack stack =
          std::move(make_stacks(scalar, {Field::kT, sky.response(target_), 100, false, false})[0]);
      const std::optional<Stack> faded = within_reach(stack, reach_);
      const auto whole = (faded ? *faded : stack).channel_maps();
      for (int i = 0; i < stack.size(); ++i) {
        const auto& [pixels, to_uk] = whole[i];
        maps[i].*plane = Pixels(crop(pixels.values, to_uk));
      }
    }
    for (size_t i = 0; i < maps.size(); ++i) {
      Channel& channel = sky.channels[i];
      channel = harmonised(channel, *sky.beam, grid_);
      channel.maps = maps[i];
    }
    if (sky.hits)
      sky.hits = Layer{grid_, Frame::kUnknown, Pixels(crop(sky.hits->pixels.values, 1))};
    for (auto& entry : patch.truth) entry.second = crop(entry.second, 1);
    return patch;
  }

 private:
  std::unique_ptr<PatchSet> source_;
  Spectrum target_;
  GridPtr grid_;
  int seed_;
  std::vector<double> reach_;
};

/// The tiles that a sky will be cleaned in.
struct TileShape {
  explicit TileShape(const Sky& sky)
      // Pixels finer than the beam needs would only cost time, and a tile must be nearly flat.
      : pixel_arcmin(
            std::max(sky.finest().grid->pixel_size() / kArcmin, sky.beam->fwhm_arcmin() / 2.5)),
        side(16 * std::clamp(static_cast<int>(30 * 60 / pixel_arcmin / 16), 1, 8)),
        simulated_side(std::ranges::count(sky.channels, *sky.beam, &Channel::beam) ==
                               count(sky.channels)
                           ? side
                           : side * 3 / 2),
        reach(reach_of(sky)) {}

  double pixel_arcmin;
  int side;
  int simulated_side;
  std::vector<double> reach;  ///< as in Model
};

/// One training run on skies that never repeat.
struct FreshRun {
  const IlcOptions& signal;
  const TrainOptions& options;
  const Stopwatch& clock;
  const Checkpoints& checkpoints;

  Model on_patches(Simulation simulation) const {
    make_endless(simulation);
    return on(*simulate_patches(simulation), simulation);
  }

  /// For a sky whose channels have their own beams and pixels.
  Model on_tiles(Simulation simulation, const TileShape& shape, const Json& instrument) const {
    make_endless(simulation);
    simulation.nside = 0;
    simulation.size = shape.simulated_side;
    simulation.pixel_arcmin = shape.pixel_arcmin;
    simulation.apply_gains = false;
    TrainOptions own = options;
    const auto noisy = [](const SimulatedChannel& channel) {
      return channel.noise.uk_arcmin > 0 || channel.polarized_noise.uk_arcmin > 0;
    };
    if (options.recipe == Recipe::kDefault && std::ranges::any_of(simulation.channels, noisy))
      own.reach = shape.reach;
    Model model = FreshRun{signal, own, clock, checkpoints}.on(
        TileSet(simulation, signal.target, shape.side, shape.pixel_arcmin, options.seed,
                may_fade(signal) ? own.reach : std::vector<double>()),
        simulation);
    model.instrument = instrument;
    return model;
  }

  void make_endless(Simulation& simulation) const {
    simulation.count = PatchSet::kEndless;
    // Never the skies that `simulate` writes with any seed, since those may be the test.
    simulation.seed += (uint64_t{1} + options.seed) << 32;
    simulation.correlated = false;
    if (signal.target.name() == "y") simulation.tsz = signal.target;
  }

  Model on(const PatchSet& set, const Simulation& simulation) const {
    Model model = train(set, signal, options, clock, checkpoints);
    model.training["simulation"] = simulation.describe();
    return model;
  }
};

Model train_for_simulation(Simulation simulation, const FreshRun& run) {
  const Field field = run.signal.field;
  const bool sphere = simulation.nside != 0;
  if (field != Field::kT && field != simulation.field &&
      !(sphere && simulation.field != Field::kT)) {
    refuse("--field is {}, but the simulation's field is {}", name_of(field),
           name_of(simulation.field));
  }
  const std::string target = run.signal.target.name();
  if ((target == "y" && !simulation.has(Component::kTsz) && !simulation.y_map) ||
      (target == "cmb" && !simulation.has(Component::kCmb) && !simulation.has(Component::kKsz) &&
       !simulation.cmb_map)) {
    refuse("the target is {}, but 'components' leaves it out", target);
  }
  if (!sphere) return run.on_patches(std::move(simulation));
  const Sky sky = empty_sky(simulation);
  simulation.field = field;
  return run.on_tiles(std::move(simulation), TileShape(sky), describe_instrument(sky));
}

}  // namespace

Model train_for_sky(Sky sky, const IlcOptions& signal, const TrainOptions& options,
                    const Stopwatch& clock, const Checkpoints& checkpoints) {
  sky.check(signal.field);
  if (!sky.beam) sky.beam = default_beam(sky, options.recipe != Recipe::kDefault);
  const TileShape shape(sky);
  Simulation simulation = matching_simulation(sky, signal.field, signal.target,
                                              shape.simulated_side, shape.pixel_arcmin);
  const Json instrument = describe_instrument(sky);
  sky = {};
  return FreshRun{signal, options, clock, checkpoints}.on_tiles(std::move(simulation), shape,
                                                                instrument);
}

Model train_for_set(const PatchSet& set, const IlcOptions& signal, const TrainOptions& options,
                    const Stopwatch& clock, const Checkpoints& checkpoints) {
  if (!set.patch(0).truth.empty()) return train(set, signal, options, clock, checkpoints);
  note("the set holds no truth, so training on simulated patches that match it");
  return FreshRun{signal, options, clock, checkpoints}.on_patches(
      matching_simulation(set, signal.field, signal.target));
}

Model train_for_file(const Path& input, const IlcOptions& signal, const TrainOptions& options,
                     const Stopwatch& clock, const Checkpoints& checkpoints) {
  if (is_hdf5(input)) {
    const auto set = open_patch_set(input, true);
    return within(input.string(),
                  [&] { return train_for_set(*set, signal, options, clock, checkpoints); });
  }
  if (simulation_files(input).empty()) {
    Sky sky = read_sky(input, signal.field).sky;
    return within(input.string(), [&] {
      return train_for_sky(std::move(sky), signal, options, clock, checkpoints);
    });
  }
  Simulation simulation = read_simulation(input, signal.target);
  return within(input.string(), [&] {
    return train_for_simulation(std::move(simulation), {signal, options, clock, checkpoints});
  });
}

std::vector<Path> training_files(const Path& input, Field field) {
  const std::vector<Path> files = is_hdf5(input) ? std::vector<Path>() : simulation_files(input);
  return files.empty() ? files_of(input, field) : files;
}

}  // namespace skysift
