#include "skysift/simulate/simulation.h"

#include "skysift/grid/flat.h"
#include "skysift/grid/fourier.h"
#include "skysift/grid/sphere.h"
#include "skysift/simulate/observer.h"
#include "skysift/simulate/splits.h"

namespace skysift {
namespace {

constexpr int kMaxSize = 2048;
constexpr int kMaxNside = 2048;
constexpr double kMaxPixels = 1e9;  // over the channels and Stokes planes of one sky

/// A side with room for the widest beam beyond the patch, so that opposite edges are strangers.
int canvas_side(const Simulation& simulation) {
  double widest = simulation.beam.fwhm_arcmin();
  for (const auto& channel : simulation.channels)
    widest = std::max(widest, channel.beam.fwhm_arcmin());
  const double size = simulation.size;
  const double margin = std::clamp(3 * widest / simulation.pixel_arcmin, size / 4, size);
  return 2 * fast_length(static_cast<int>(std::ceil((size + margin) / 2)));
}

Layer layer_on(const Sky& sky, Map map) {
  return {sky.finest().grid, sky.frame, Pixels(std::move(map))};
}

class SimulatedPatches : public PatchSet {
 public:
  explicit SimulatedPatches(const Simulation& simulation)
      : simulation_(simulation),
        canvas_(canvas_side(simulation), simulation.pixel_arcmin),
        observer_(simulation_, canvas_, simulation.field != Field::kT),
        sky_(empty_sky(simulation)) {
    if (simulation.with_temperature) temperature_.emplace(simulation_, canvas_, false);
  }

  Index size() const override { return simulation_.count; }

  Patch patch(Index index) const override {
    const auto cut = [&](MapView map) { return canvas_.cut(map, simulation_.size); };
    const size_t scalar = simulation_.field == Field::kB ? 1 : 0;
    Observation seen = observer_.observe(index);
    Patch patch = {sky_, {}};
    for (size_t i = 0; i < seen.channels.size(); ++i) {
      Planes& modes = seen.channels[i];
      Stokes& maps = patch.sky.channels[i].maps;
      if (modes.size() == 2 && simulation_.with_stokes) {
        const Planes stokes = canvas_.synthesise(modes);
        maps.q = Pixels(cut(stokes[0]));
        maps.u = Pixels(cut(stokes[1]));
      }
      maps.t = Pixels(cut(canvas_.to_map(std::move(modes[scalar]))));
    }
    if (temperature_) {
      std::vector<Planes> modes = temperature_->observe(index).channels;
      for (size_t i = 0; i < modes.size(); ++i)
        patch.sky.channels[i].maps.temperature =
            Pixels(cut(canvas_.to_map(std::move(modes[i][0]))));
    }
    if (!seen.hits.empty()) patch.sky.hits = layer_on(patch.sky, cut(seen.hits));
    patch.truth["cmb"] = cut(canvas_.to_map(std::move(seen.cmb[scalar])));
    if (!seen.y.empty()) patch.truth["y"] = cut(canvas_.to_map(std::move(seen.y)));
    return patch;
  }

 private:
  Simulation simulation_;
  Canvas canvas_;
  Observer observer_;
  std::optional<Observer> temperature_;
  Sky sky_;
};

void check_geometry(const Simulation& simulation) {
  double pixels = 12 * square<double>(simulation.nside);
  if (simulation.nside != 0) {
    if (simulation.nside < 4 || simulation.nside > kMaxNside) {
      refuse("nside = {} is outside 4 to {}", simulation.nside, kMaxNside);
    }
    if (simulation.count != 1) refuse("the sphere is made one sky at a time, so count must be 1");
  } else {
    if (simulation.size < 8 || simulation.size > kMaxSize) {
      refuse("size = {} is outside 8 to {}", simulation.size, kMaxSize);
    }
    if (!(simulation.pixel_arcmin >= 0.05 && simulation.pixel_arcmin <= 1200)) {
      refuse("pixel_arcmin = {:g} is outside 0.05 to 1200", simulation.pixel_arcmin);
    }
    if (simulation.field == Field::kQU) refuse("the field of patches is T, E or B, not QU");
    pixels = square<double>(canvas_side(simulation));
  }
  pixels *= count(simulation.channels) * (simulation.field == Field::kT ? 1 : 3);
  if (simulation.nside != 0) pixels *= 1 + simulation.splits;
  if (pixels > kMaxPixels) {
    refuse("one sky would have {:.2g} pixels over all its maps; the limit is {:g}", pixels,
           kMaxPixels);
  }
}

}  // namespace

std::set<Component> all_components() {
  std::set<Component> all;
  for (const char* name : Spelling<Component>::names) all.insert(parse<Component>(name));
  return all;
}

void Simulation::check() const {
  if (channels.empty() || channels.size() > kMaxChannels) {
    refuse("a simulation needs 1 to {} channels, not {}", kMaxChannels, channels.size());
  }
  if (count < 1) refuse("count = {} must be 1 or more", count);
  if (lmax != 0 && lmax < 2) refuse("lmax = {} must be 2 or more", lmax);
  check_geometry(*this);
  if (with_temperature && (field == Field::kT || !with_stokes))
    refuse("temperature = true adds T to Q and U, which this simulation does not make");
  for (const SimulatedChannel& channel : channels) {
    within("channel " + channel.name, [&] {
      const double ghz = channel.bandpass.nominal_ghz();
      if (ghz < 1 || ghz > 1500) refuse("the sky is modelled from 1 to 1500 GHz, not at {:g}", ghz);
      if (!(channel.gain_error >= 0 && channel.gain_error < 0.5)) {
        refuse("gain_error is a fraction, from 0 to 0.5");
      }
      for (const Noise& noise : {channel.noise, channel.polarized_noise}) {
        if (!(noise.uk_arcmin >= 0 && noise.uk_arcmin <= 1e12 && noise.knee >= 0 &&
              noise.knee <= 1e4 && noise.slope >= -5 && noise.slope <= 0)) {
          refuse("noise takes a level of 0 to 1e12, a knee of 0 to 10000 and a slope of -5 to 0");
        }
      }
      if (signal_in_channels && !(channel.foregrounds && (cmb_map || y_map))) {
        refuse("in_channels needs a file for each channel, and a map of the signal");
      }
    });
  }
  if (nside != 0 && (cmb_map || y_map) && !correlated) {
    refuse(
        "on the sphere a map of the signal stays with its own foregrounds; write "
        "correlated = true to accept that, or cut patches");
  }
}

Json Simulation::describe() const {
  Json json = {{"field", name_of(field)},
               {"lmax", lmax},
               {"correlated", correlated},
               {"components", Json::array()}};
  for (const Component component : components) json["components"].push_back(name_of(component));
  for (const auto& [name, range] : ranges) json["ranges"][name] = {range.low, range.high};
  for (const SimulatedChannel& channel : channels) {
    const Noise& noise = field == Field::kT ? channel.noise : channel.polarized_noise;
    Json entry = {{"uk_arcmin", noise.uk_arcmin}};
    for (const double ell : noise.colour.ell) {
      entry["ell"].push_back(ell);
      entry["uk_arcmin_at_ell"].push_back(std::sqrt(noise.power(ell)) / kArcmin);
    }
    json["noise"].push_back(entry);
  }
  return json;
}

Sky empty_sky(const Simulation& simulation) {
  const bool sphere = simulation.nside != 0;
  const GridPtr grid = sphere
                           ? GridPtr(healpix_grid(simulation.nside))
                           : flat_grid(simulation.size, simulation.size, simulation.pixel_arcmin);
  const Frame frame = sphere ? Frame::kGalactic : Frame::kUnknown;
  Sky sky;
  sky.beam = simulation.beam;
  sky.frame = frame;
  for (const SimulatedChannel& simulated : simulation.channels) {
    Channel& channel = sky.channels.emplace_back();
    channel.name = simulated.name;
    channel.bandpass = simulated.bandpass;
    channel.beam = simulation.common_beam ? simulation.beam : simulated.beam;
    channel.gain_error = simulated.gain_error;
    channel.grid = grid;
    channel.frame = frame;
  }
  return sky;
}

std::unique_ptr<PatchSet> simulate_patches(const Simulation& simulation) {
  simulation.check();
  return std::make_unique<SimulatedPatches>(simulation);
}

Patch simulate_sphere(const Simulation& simulation) {
  simulation.check();
  Patch patch = {empty_sky(simulation), {}};
  const Canvas canvas(patch.sky.channels[0].grid);
  for (const bool polarized : {false, true}) {
    if (polarized && simulation.field == Field::kT) break;
    const Observer observer(simulation, canvas, polarized);
    Observation seen = observer.observe(0);
    for (size_t i = 0; i < seen.channels.size(); ++i) {
      Planes& maps = seen.channels[i];
      Stokes& stokes = patch.sky.channels[i].maps;
      (polarized ? stokes.q : stokes.t) = Pixels(std::move(maps[0]));
      if (polarized) stokes.u = Pixels(std::move(maps[1]));
    }
    if (!seen.hits.empty()) patch.sky.hits = layer_on(patch.sky, std::move(seen.hits));
    patch.truth[polarized ? "cmb_E" : "cmb"] = std::move(seen.cmb[0]);
    patch.truth[polarized ? "cmb_B" : "y"] = std::move(polarized ? seen.cmb[1] : seen.y);
  }
  if (simulation.splits > 0) add_splits(simulation, patch.sky);
  return patch;
}

}  // namespace skysift
