#include "skysift/simulate/observer.h"

#include "skysift/core/log.h"
#include "skysift/grid/flat.h"
#include "skysift/simulate/sources.h"

namespace skysift {
namespace {

constexpr double kMaxBeamRatio = 1e5;  // float32 would lose the sky under the noise
constexpr float kFewestHits = 0.01F;

/// What multiplies a channel's noise when it is brought to another beam.
double beam_ratio(const SimulatedChannel& channel, const Beam& beam, double ell) {
  if (channel.beam == beam || beam(ell) == 0) return channel.beam == beam ? 1 : 0;
  const double ratio = beam(ell) / channel.beam(ell);
  if (!(std::abs(ratio) <= kMaxBeamRatio)) {
    refuse(
        "channel {}: going from its beam of {:g} arcmin to {:g} multiplies its noise by more "
        "than {:g} at ell = {}; use a wider beam_arcmin or larger pixels",
        channel.name, channel.beam.fwhm_arcmin(), beam.fwhm_arcmin(), kMaxBeamRatio, ell);
  }
  return ratio;
}

/// A filter without its negligible tail, whose products would be subnormal numbers and slow.
Filter trimmed(const Filter& filter, float least = 1e-12F) {
  return (filter.abs() < least).select(0.0F, filter);
}

/// On the sphere the tail costs transforms too, so it ends where float32 would lose it.
Filter beam_filter(const Canvas& canvas, const Beam& beam) {
  const Filter filter = canvas.tabulate(beam);
  return canvas.grid().curved() ? trimmed(filter, 1e-7F) : trimmed(filter);
}

int last_multipole(const Canvas& canvas, const Filter& filter) {
  return static_cast<int>((filter != 0).select(canvas.ell(), 2.0F).maxCoeff());
}

/// One for T, or one each for Q and U.
std::vector<Random> noise_streams(const Scene& scene, const char* name, int index, int draw) {
  Random random = scene.random.stream(name).stream(index);
  if (draw > 0) random = random.stream("draw").stream(draw);
  if (scene.polarized) return {random.stream(1), random.stream(2)};
  return {random.stream(0)};
}

/// The power of a noise's 1/f part over that of its white part.
double red_over_white(const Noise& noise, double multipole) {
  return noise.knee > 0 && multipole >= 2 ? std::pow(multipole / noise.knee, noise.slope) : 0;
}

}  // namespace

double Noise::power(double multipole) const {
  return square(uk_arcmin * kArcmin) * (1 + red_over_white(*this, multipole)) * colour(multipole);
}

double Noise::shared(double multipole) const {
  constexpr double kCorrelation = 0.9;  // of the 1/f parts, as in so_noise_models 3.1
  const double red = red_over_white(*this, multipole);
  return tube > 0 ? kCorrelation * red / (1 + red) : 0;
}

Observer::Observer(const Simulation& simulation, const Canvas& canvas, bool polarized)
    : simulation_(simulation),
      canvas_(canvas),
      polarized_(polarized),
      cmb_(canvas, simulation.cmb_table),
      haloes_(canvas),
      galaxy_(simulation, canvas, polarized),
      output_beam_(beam_filter(canvas, simulation.beam)) {
  std::vector<Bandpass> bandpasses;
  for (const SimulatedChannel& channel : simulation.channels) {
    bandpasses.push_back(channel.bandpass);
    bands_.push_back(compress(channel.bandpass));
    const Beam& beam = simulation.common_beam ? simulation.beam : channel.beam;
    const Noise& noise = polarized ? channel.polarized_noise : channel.noise;
    beams_.push_back(beam_filter(canvas, beam));
    noise_.push_back(trimmed(canvas.tabulate([&](double ell) {
      return noise.uk_arcmin > 0 ? std::sqrt(noise.power(ell)) * beam_ratio(channel, beam, ell) : 0;
    })));
  }
  if (simulation.lmax > 0) {
    const Filter kept = (canvas.ell() <= static_cast<float>(simulation.lmax)).cast<float>();
    output_beam_ *= kept;
    for (Filter& filter : beams_) filter *= kept;
    for (Filter& filter : noise_) filter *= kept;
  }
  y_response_ = simulation.tsz.response(bandpasses);
}

Cutout Observer::choose_place(Random random) const {
  if (canvas_.grid().curved()) return {canvas_.grid(), Frame::kGalactic};
  static const GridPtr kProbe = flat_grid(2, 2, 1);
  for (int attempt = 0; attempt < 10000; ++attempt) {
    const Point centre = simulation_.region.draw(random);
    const auto observed = [&](const SimulatedChannel& channel) {
      const Cutout probe(*kProbe, Frame::kGalactic, centre, 0);
      return !channel.hits || probe.sample(channel.hits, false)[0][0] > 10 * kFewestHits;
    };
    if (std::ranges::all_of(simulation_.channels, observed)) {
      return {canvas_.grid(), Frame::kGalactic, centre, random.uniform(0, 2 * kPi)};
    }
  }
  refuse("no part of the region has a tenth of the peak hits in every channel");
}

Observer::Signals Observer::draw_signals(const Scene& scene, const Cutout& place) const {
  // Signals from another place know nothing of the foregrounds here.
  const Cutout source =
      simulation_.correlated ? place : choose_place(scene.random.stream("signal"));
  Signals signals;
  if (simulation_.cmb_map) {
    signals.cmb = canvas_.analyse(cut_whole(source, simulation_.cmb_map, polarized_));
  } else if (simulation_.has(Component::kCmb)) {
    signals.cmb = cmb_.draw(scene);
  } else {
    signals.cmb = Planes(polarized_ ? 2 : 1, canvas_.no_modes());
  }
  if (polarized_) return signals;
  if (simulation_.has(Component::kKsz))
    assign(array(signals.cmb[0]), array(signals.cmb[0]) + array(MapView(draw_ksz(scene))));
  if (simulation_.y_map) {
    signals.clusters.y = canvas_.analyse(cut_whole(source, simulation_.y_map, false))[0];
  } else if (simulation_.has(Component::kTsz)) {
    signals.clusters = haloes_.draw(scene);
  } else {
    signals.clusters.y = canvas_.no_modes();
  }
  return signals;
}

void Observer::add_foregrounds(Scene& scene, const Cutout& place, const Signals& signals) const {
  const bool traced = simulation_.correlated && signals.clusters.spectrum.size() > 0;
  const Clusters* clusters = traced ? &signals.clusters : nullptr;
  for (size_t i = 0; i < bands_.size(); ++i)
    scene.channels.push_back(blank_maps(polarized_ ? 2 : 1, canvas_.size()));
  galaxy_.add(scene, place);  // first, since it needs the most room and the CIB keeps some
  if (simulation_.has(Component::kRadio)) add_radio(scene, clusters);
  if (simulation_.has(Component::kCib) && !polarized_) add_cib(scene, clusters);

  Planes cmb;
  Planes y;
  if (simulation_.signal_in_channels) {
    if (simulation_.cmb_map) cmb = cut_whole(place, simulation_.cmb_map, polarized_);
    if (simulation_.y_map && !polarized_) y = cut_whole(place, simulation_.y_map, false);
  }
  for (int i = 0; i < count(simulation_.channels); ++i) {
    if (!simulation_.channels[i].foregrounds) continue;
    const Planes maps = cut_whole(place, simulation_.channels[i].foregrounds, polarized_);
    for (size_t p = 0; p < maps.size(); ++p) {
      auto sum = array(scene.channels[i][p]);
      sum += array(maps[p]);
      if (!cmb.empty()) sum -= array(cmb[p]);
      if (!y.empty()) sum -= static_cast<float>(y_response_[i]) * array(y[p]);
    }
  }
}

float Observer::gain(const Scene& scene, int channel) const {
  const double error = scene.random.stream("gain").stream(channel).normal() *
                       simulation_.channels[channel].gain_error;
  return static_cast<float>(simulation_.apply_gains ? 1 + error : 1);
}

std::vector<Planes> Observer::smooth(Scene& scene, const Signals& signals) const {
  std::vector<Planes> channels(bands_.size());
  std::vector<int> lmax;
  for (int i = 0; i < count(bands_); ++i) {
    if (!canvas_.grid().curved() || (beams_[i] != 1).any()) channels[i].swap(scene.channels[i]);
    lmax.push_back(last_multipole(canvas_, beams_[i]));
  }
  channels = canvas_.analyse_each(std::move(channels), lmax);
  for (int i = 0; i < count(bands_); ++i) {
    channels[i].resize(signals.cmb.size());
    for (size_t p = 0; p < signals.cmb.size(); ++p) {
      Modes& modes = channels[i][p];
      if (modes.empty()) modes = canvas_.no_modes();
      parallel_blocks(std::ssize(modes), [&](Index begin, Index end) {
        const auto part = [&](MapView all) { return array(all.subspan(begin, end - begin)); };
        auto sum = array(modes).segment(begin, end - begin);
        for (const auto& [field, response] : scene.fields) sum += response[i] * part(field);
        sum += part(signals.cmb[p]);
        if (!polarized_) sum += static_cast<float>(y_response_[i]) * part(signals.clusters.y);
      });
      modes = canvas_.filtered(std::move(modes), gain(scene, i) * beams_[i]);
    }
  }
  scene.fields.clear();
  return channels;
}

Map Observer::depth(const Cutout& place, const Map& uneven, int channel, Planes* planes) const {
  Map depth = uneven;
  if (!simulation_.channels[channel].hits) return depth;
  const Map hits = place.sample(simulation_.channels[channel].hits, false)[0];
  depth.resize(hits.size(), 1);
  array(depth) /= (array(hits) > kFewestHits).select(array(hits), kFewestHits).sqrt();
  if (planes != nullptr) {
    for (Map& map : *planes) array(map) = (array(hits) > kFewestHits).select(array(map), kNoData);
  }
  return depth;
}

Filter Observer::noise_filter(const Scene& scene, int channel) const {
  const double scatter = scene["noise.channel_scatter"] *
                         scene.random.stream("noise").stream(channel).stream("level").normal();
  return noise_[channel] * static_cast<float>(scene["noise.scale"] * std::exp(scatter));
}

bool Observer::in_pixels(const Filter& noise) const {
  return canvas_.grid().curved() && (noise == noise[0]).all();
}

Planes Observer::white_noise(const std::vector<Random>& streams, const Map& depth) const {
  Planes white;
  for (Random plane : streams) {
    auto values = array(white.emplace_back(plane.normals(canvas_.size())));
    assign(values, values / static_cast<float>(canvas_.grid().pixel_size()));
    if (!depth.empty()) assign(values, values * array(depth));
  }
  return white;
}

void Observer::add_noise(Planes& modes, const Scene& scene, int channel, const Map& depth) const {
  const Filter filter = noise_filter(scene, channel);
  if ((filter == 0).all() || in_pixels(filter)) return;
  const auto add = [&](const char* name, int index, const Filter& rms) {
    const std::vector<Random> streams = noise_streams(scene, name, index, simulation_.noise_draw);
    Planes white;
    if (depth.empty()) {
      for (const Random plane : streams)
        white.push_back(canvas_.gaussian(Filter::Ones(rms.size()), plane));
    } else {
      white = canvas_.analyse(white_noise(streams, depth));
    }
    for (size_t p = 0; p < modes.size(); ++p) canvas_.add_filtered(modes[p], white[p], rms);
  };
  const SimulatedChannel& own = simulation_.channels[channel];
  const Noise& noise = polarized_ ? own.polarized_noise : own.noise;
  if (noise.tube == 0) return add("noise", channel, filter);
  const Filter shared = canvas_.tabulate([&](double ell) { return noise.shared(ell); });
  add("noise", channel, filter * (1 - shared).sqrt());
  add("atmosphere", noise.tube, filter * shared.sqrt());
}

void Observer::finish_sphere(Observation& seen, Scene& scene, const Cutout& place,
                             const Map& uneven) const {
  std::vector<Planes> truths;
  for (Modes& modes : seen.cmb) truths.push_back(listed(std::move(modes)));
  if (!polarized_) truths.push_back(listed(std::move(seen.y)));
  // Channels that hold maps already go last, and one at a time, so that few are held twice.
  std::vector<Planes> smoothed(bands_.size());
  for (int i = 0; i < count(bands_); ++i) {
    if (scene.channels[i].empty()) smoothed[i].swap(seen.channels[i]);
  }
  smoothed = canvas_.synthesise_each(std::move(smoothed));
  for (int i = 0; i < count(bands_); ++i) {
    Planes& maps = seen.channels[i];
    maps = maps.empty() ? std::move(smoothed[i]) : canvas_.synthesise(maps);
    const Planes sharp = std::move(scene.channels[i]);
    for (size_t p = 0; p < sharp.size(); ++p)
      assign(array(maps[p]), array(maps[p]) + gain(scene, i) * array(sharp[p]));
    const Map own_depth = depth(place, uneven, i, &maps);
    const Filter noise = noise_filter(scene, i);
    if (!in_pixels(noise) || noise[0] == 0) continue;
    const Planes white =
        white_noise(noise_streams(scene, "noise", i, simulation_.noise_draw), own_depth);
    for (size_t p = 0; p < maps.size(); ++p)
      assign(array(maps[p]), array(maps[p]) + noise[0] * array(white[p]));
  }
  truths = canvas_.synthesise_each(std::move(truths));
  seen.cmb[0] = std::move(truths[0][0]);
  (polarized_ ? seen.cmb[1] : seen.y) = std::move(truths[1][0]);
}

Observation Observer::observe(Index index) const {
  const Random random = Random(simulation_.seed).stream(index);
  Scene scene = {canvas_, bands_, polarized_, random,
                 draw_parameters(simulation_.ranges, random.stream("parameters"))};
  const Cutout place = choose_place(random.stream("place"));
  // The fractions are about those of the default sky on the sphere.
  Progress progress(polarized_ ? "simulating Q and U" : "simulating T");
  progress.update(0, "signals");
  Signals signals = draw_signals(scene, place);
  progress.update(polarized_ ? 0 : 0.2, "foregrounds");
  add_foregrounds(scene, place, signals);
  progress.update(0.5, "beams");
  Observation seen;
  seen.channels = smooth(scene, signals);

  progress.update(0.7, "noise and maps");
  Map uneven;
  if (const float contrast = scene["noise.contrast"]; contrast > 0) {
    uneven = canvas_.unit_field(canvas_.coarse_power_law(-4), random.stream("depth"));
    assign(array(uneven), (contrast * (array(uneven) - contrast)).exp());
  }
  const auto has_hits = [](const SimulatedChannel& channel) { return bool(channel.hits); };
  if (simulation_.with_hits && (simulation_.ranges.at("noise.contrast").high > 0 ||
                                std::ranges::any_of(simulation_.channels, has_hits))) {
    seen.hits.assign(canvas_.size(), 1);
  }
  for (int i = 0; i < count(bands_); ++i) {
    const Map own_depth = depth(place, uneven, i);
    add_noise(seen.channels[i], scene, i, own_depth);
    if (seen.hits.empty() || own_depth.empty()) continue;
    const float power = -2.0F / static_cast<float>(bands_.size());
    assign(array(seen.hits), array(seen.hits) * (array(own_depth).log() * power).exp());
  }
  for (Modes& modes : signals.cmb)
    seen.cmb.push_back(canvas_.filtered(std::move(modes), output_beam_));
  seen.y = canvas_.filtered(std::move(signals.clusters.y), output_beam_);
  if (canvas_.grid().curved()) finish_sphere(seen, scene, place, uneven);
  return seen;
}

}  // namespace skysift
