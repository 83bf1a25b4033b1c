#include "skysift/jobs/learn/training_skies.h"

#include <random>

#include "skysift/grid/binning.h"
#include "skysift/grid/flat.h"
#include "skysift/ilc/solution.h"
#include "skysift/learn/tile.h"
#include "skysift/simulate/match.h"

namespace skysift {
namespace {

/// Simulated patches as a sky's tiles will be: miscalibrated, at one beam, and clear of the edges
/// at which changing a beam is inexact.
class TileSet : public PatchSet {
 public:
  TileSet(const Simulation& simulation, Spectrum target, int side, double pixel_arcmin, int seed)
      : source_(simulate_patches(simulation)),
        target_(std::move(target)),
        grid_(flat_grid(side, side, pixel_arcmin)),
        seed_(seed) {}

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
    for (const auto plane : {&Stokes::t, &Stokes::q, &Stokes::u}) {
      if ((sky.channels[0].maps.*plane).empty()) continue;
      Sky scalar = sky;
      for (Channel& channel : scalar.channels) channel.maps.t = channel.maps.*plane;
      const Stack stack =
          std::move(make_stacks(scalar, {Field::kT, sky.response(target_), 100, false, false})[0]);
      for (int i = 0; i < stack.size(); ++i) {
        const auto [pixels, to_uk] = stack.channel_map(i);
        maps[i].*plane = Pixels(crop(pixels.values, to_uk));
      }
    }
    for (size_t i = 0; i < maps.size(); ++i) {
      Channel& channel = sky.channels[i];
      channel = harmonised(channel, *sky.beam, grid_);
      channel.maps = maps[i];
    }
    for (auto& entry : patch.truth) entry.second = crop(entry.second, 1);
    return patch;
  }

 private:
  std::unique_ptr<PatchSet> source_;
  Spectrum target_;
  GridPtr grid_;
  int seed_;
};

}  // namespace

Model train_for_sky(Sky sky, const IlcOptions& signal, const TrainOptions& options,
                    const Stopwatch& clock, const Checkpoints& checkpoints) {
  sky.check(signal.field);
  if (!sky.beam) sky.beam = default_beam(sky, options.recipe != Recipe::kDefault);
  // Pixels finer than the beam needs would only cost time, and a tile must be nearly flat.
  const double pixel_arcmin =
      std::max(sky.finest().grid->pixel_size() / kArcmin, sky.beam->fwhm_arcmin() / 2.5);
  const int side = 16 * std::clamp(static_cast<int>(30 * 60 / pixel_arcmin / 16), 1, 8);
  const bool one_beam = std::ranges::all_of(
      sky.channels, [&](const Channel& channel) { return channel.beam == *sky.beam; });
  const Simulation simulation = matching_simulation(
      sky, signal.field, signal.target, one_beam ? side : side * 3 / 2, pixel_arcmin, options.seed);
  const Json instrument = describe_instrument(sky);
  sky = {};
  Model model = train(TileSet(simulation, signal.target, side, pixel_arcmin, options.seed), signal,
                      options, clock, checkpoints);
  model.instrument = instrument;
  return model;
}

}  // namespace skysift
