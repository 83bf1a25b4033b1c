#include "skysift/analysis/mock_sky.h"

#include "skysift/grid/binning.h"
#include "skysift/grid/flat.h"
#include "skysift/grid/frames.h"
#include "skysift/ilc/splits.h"
#include "skysift/simulate/match.h"
#include "skysift/sky/strip.h"

namespace skysift {
namespace {

constexpr int kLargestSimulation = 2048;  // nside, or pixels a side

/// A sky on the grids that a solution works on, with its gaps as NaN and without its splits.
Sky as_worked(Sky sky, const Solution& solution) {
  const IlcOptions& options = solution.options;
  for (Channel& channel : sky.channels) channel.splits.clear();
  impose(solution.preparation, sky, options.field);
  const GridPtr output = sky.finest().grid;
  if (options.field == Field::kT && solution.preparation.steps.flat_strips)
    unroll_strip(sky, 1 + count(options.deproject));
  for (Channel& channel : sky.channels) {
    if (!channel.hits || channel.grid->curved() == output->curved()) continue;
    channel.hits = Layer{channel.grid, channel.frame,
                         Pixels(place(*channel.hits, *output, channel.frame, 0, true))};
  }
  return sky;
}

/// Copies a square patch into the tile of an image whose corner is at (top, left).
void paste(MapView patch, int side, Map& image, const FlatGrid& grid, int top, int left) {
  for (int y = top; y < std::min(top + side, grid.rows()); ++y) {
    std::copy_n(&patch[static_cast<Index>(y - top) * side], std::min(side, grid.columns() - left),
                &image[grid.rings()[y].first + left]);
  }
}

/// The maps of a simulated sky: one true map, or each channel's planes in turn.
std::vector<MapView> maps_of(const Patch& patch, Field field, const std::string& truth) {
  if (!truth.empty()) return {patch.truth.at(truth)};
  std::vector<MapView> maps;
  for (const Channel& channel : patch.sky.channels)
    std::ranges::copy(planes(channel.maps, field), std::back_inserter(maps));
  return maps;
}

/// The modes of a plane that is paved with patches. They have no beam yet, so a seam is only an
/// edge in the sky, which every channel sees.
std::vector<Modes> simulate_plane(Simulation simulation, const std::string& truth,
                                  const FlatGrid& plane, const Basis& basis) {
  const int side = std::clamp(std::min(plane.rows(), plane.columns()), 8, kLargestSimulation);
  const int across = (plane.columns() + side - 1) / side;
  simulation.size = side;
  simulation.pixel_arcmin = plane.pixel_size() / kArcmin;
  simulation.count = static_cast<Index>(across) * ((plane.rows() + side - 1) / side);
  const auto set = simulate_patches(simulation);
  std::vector<Map> images;
  for (int k = 0; k < simulation.count; ++k) {
    const Patch patch = set->patch(k);
    const std::vector<MapView> maps = maps_of(patch, simulation.field, truth);
    images.resize(maps.size(), Map(plane.size()));
    for (size_t i = 0; i < maps.size(); ++i)
      paste(maps[i], side, images[i], plane, k / across * side, k % across * side);
  }
  // The patches' Q and U refer to the array's axes, whatever the plane's do.
  const FlatGrid bare(plane.rows(), plane.columns(), plane.row_spacing(), plane.rings()[0].dx);
  return bare.analyse(spin_of(members(simulation.field).size()), views(images), basis,
                      all_pass(basis.lmax));
}

std::vector<Modes> simulate_curved(Simulation simulation, const std::string& truth, Frame frame,
                                   const Basis& basis) {
  const auto enough = std::bit_ceil(static_cast<unsigned>(basis.lmax / 3 + 1));
  simulation.nside = std::clamp(static_cast<int>(enough), 4, kLargestSimulation);
  const Patch patch = simulate_sphere(simulation);
  const Grid& grid = *patch.sky.channels[0].grid;
  std::vector<Modes> modes = grid.analyse(spin_of(members(simulation.field).size()),
                                          maps_of(patch, simulation.field, truth), basis,
                                          all_pass(std::min(basis.lmax, grid.lmax())));
  for (Modes& one : modes) {
    if (frames_differ(Frame::kGalactic, frame)) rotate_modes(one, basis, Frame::kGalactic, frame);
  }
  return modes;
}

}  // namespace

MockSky::MockSky(Sky sky, Record weights, Window beam, std::vector<double> depth, bool match)
    : weights_(std::move(weights)), beam_(std::move(beam)), depth_(std::move(depth)) {
  Solution solution = Solution::from_record(weights_);
  options_ = solution.options;
  if (!sky.beam) sky.beam = Beam(solution.instrument.at("beam_arcmin").get<double>());
  require_noise(sky, depth_);
  for (const Channel& channel : sky.channels) {
    if (channel.is_template)
      refuse("channel {} is a template, which cannot be simulated", channel.name);
  }
  const int lmax = count(beam_) - 1;
  if (depth_.empty())
    noise_.emplace(as_worked(from_splits(sky, options_.field, true), solution), options_.field,
                   lmax);

  worked_ = as_worked(sky, solution);
  grid_ = worked_.finest().grid->padded(true);
  basis_ = grid_->basis(std::min(lmax, grid_->lmax()));
  const GridPtr output = sky.finest().grid;
  const bool unrolled = output->curved() && !grid_->curved();
  data_ = std::move(sky);
  data_.channels = worked_.channels;
  for (int i = 0; i < count(data_.channels) && unrolled; ++i) {
    data_.channels[i].grid = output;
    solution.preparation.gaps[i] = Runs(array(data_.channels[i].maps.t.values).isNaN());
    weights_.doubles.erase(std::format("gaps{}", i));
  }
  solution.preparation.store(weights_);

  matched_.field = polarized() ? Field::kB : Field::kT;
  for (const Channel& channel : worked_.channels)
    matched_.channels.push_back({channel.name, channel.bandpass, Beam()});
  if (match) match_foregrounds();
  for (Channel& channel : worked_.channels) channel.maps = {};
}

/// The fit gives ranges that are wide enough to train on. Their middles describe this sky.
void MockSky::match_foregrounds() {
  constexpr int kTile = 128;
  const double pixel = std::min(worked_.finest().grid->pixel_size() / kArcmin, 40.0);
  const int side = std::clamp(static_cast<int>(30 * 60 / pixel), 32, kTile);
  const Simulation fitted =
      matching_simulation(worked_, matched_.field, options_.target, side, pixel);
  matched_.components = fitted.components;
  matched_.colours = fitted.colours;
  matched_.ranges = fitted.ranges;
  for (auto& [name, range] : matched_.ranges) range.low = range.high = range.at(0.5);
  matched_.ranges.at("noise.contrast").set(0, 0);
}

Simulation MockSky::simulation_of(const Random& random) const {
  Simulation simulation = matched_;
  simulation.seed = Random(random).below(Index{1} << 52);
  return simulation;
}

std::vector<MockSky::Fields> MockSky::simulate(const Simulation& simulation,
                                               const std::string& truth) const {
  std::vector<Modes> modes =
      grid_->curved()
          ? simulate_curved(simulation, truth, output_frame(worked_), *basis_)
          : simulate_plane(simulation, truth, dynamic_cast<const FlatGrid&>(*grid_), *basis_);
  const size_t planes = members(options_.field).size();
  std::vector<Fields> result(modes.size() / planes);
  for (size_t k = 0; k < modes.size(); ++k) result[k / planes].push_back(std::move(modes[k]));
  return result;
}

Window MockSky::window_of(const Channel& channel, Window beam) const {
  beam.resize(basis_->lmax + 1);
  if (channel.has_pixel_window && !is_image(*channel.grid))
    multiply(beam, channel.grid->pixel_window(basis_->lmax));
  std::fill(beam.begin() + std::min(basis_->lmax, channel.grid->lmax()) + 1, beam.end(), 0);
  return beam;
}

Map MockSky::pixels_of(const Channel& channel, Map map) const {
  const Grid& grid = grid_->curved() ? *channel.grid : *grid_;
  if (channel.has_pixel_window && is_image(grid)) map = apply_pixel_window(grid, map, 1);
  if (grid.size() != channel.grid->size()) map = regrid_nearest(grid, map, *channel.grid, 0);
  return map;
}

Sky MockSky::observe(std::vector<Fields> channels) const {
  const auto planes = members(options_.field);
  std::vector<Stokes> result(channels.size());
  const auto grid_of = [&](size_t i) { return grid_->curved() ? worked_.channels[i].grid : grid_; };
  // Neighbours in the list that share their pixels share a transform.
  for (size_t first = 0, end = 0; first < channels.size(); first = end) {
    const GridPtr grid = grid_of(first);
    std::vector<Modes> seen;
    for (; end < channels.size() && grid_of(end)->rings() == grid->rings(); ++end) {
      const Channel& channel = worked_.channels[end];
      Window beam = window_of(channel, channel.beam.window(basis_->lmax));
      if (!channel.transfer.empty()) multiply(beam, channel.transfer);
      multiply(beam, {1 / channel.to_uk});
      for (Modes& modes : std::exchange(channels[end], {})) {
        if (frames_differ(output_frame(worked_), channel.frame))
          rotate_modes(modes, *basis_, output_frame(worked_), channel.frame);
        add_filtered(seen.emplace_back(modes.size()), modes, *basis_, beam);
      }
    }
    std::vector<Map> maps = grid->synthesise(spin_of(planes.size()), views(seen), *basis_,
                                             all_pass(std::min(basis_->lmax, grid->lmax())));
    for (size_t k = 0; k < maps.size(); ++k) {
      const size_t i = first + k / planes.size();
      result[i].*planes[k % planes.size()] =
          Pixels(pixels_of(worked_.channels[i], std::move(maps[k])));
    }
  }
  return sky_of(std::move(result));
}

Sky MockSky::sky_of(std::vector<Stokes> maps) const {
  Sky sky = data_;
  for (size_t i = 0; i < maps.size(); ++i) {
    Stokes& own = sky.channels[i].maps;
    // A network may look at the data's T beside Q and U, and then wants one of every sky.
    if (polarized() && !own.t.empty()) maps[i].t = Pixels(Map(own.t.values.size()));
    own = std::move(maps[i]);
  }
  return sky;
}

std::pair<Sky, std::vector<Map>> MockSky::signal(const Random& random,
                                                 const std::vector<Window>& spectra) const {
  Fields fields;
  for (Window amplitude : spectra) {
    amplitude.resize(basis_->lmax + 1);
    for (double& value : amplitude) value = std::sqrt(value);
    const Modes white = random.stream(fields.size()).normals(basis_->size());
    add_filtered(fields.emplace_back(white.size()), white, *basis_, amplitude);
  }
  if (spectra.empty()) {
    Simulation clusters = simulation_of(random);
    clusters.components = {Component::kTsz};
    clusters.channels.resize(1);
    for (auto& [name, range] : clusters.ranges) range.low = range.high = range.at(0.5);
    fields = std::move(simulate(clusters, "y")[0]);
  }
  if (fields.size() != members(options_.field).size())
    refuse("the signal needs a spectrum for T, or one each for E and B");

  const Channel& finest = worked_.finest();
  std::vector<MapView> wanted = views(fields);
  if (options_.field == Field::kE || options_.field == Field::kB)
    wanted = {wanted[options_.field == Field::kB ? 1 : 0]};
  std::vector<Map> truth =
      (grid_->curved() ? finest.grid : grid_)
          ->synthesise(spin_of(wanted.size()), wanted, *basis_, window_of(finest, beam_));
  for (Map& map : truth) map = pixels_of(finest, std::move(map));

  const Vector response = worked_.response(options_.target);
  Random gains = random.stream("gains");
  std::vector<Fields> channels(worked_.channels.size(), fields);
  for (int i = 0; i < count(channels); ++i) {
    const double gain = 1 + worked_.channels[i].gain_error * gains.normal();
    for (Modes& modes : channels[i]) array(modes) *= static_cast<float>(gain * response[i]);
  }
  return {observe(std::move(channels)), std::move(truth)};
}

Sky MockSky::noise(const Random& random) const {
  if (noise_) return sky_of(noise_->draw(random));
  std::vector<Stokes> maps(depth_.size());
  for (int i = 0; i < count(maps); ++i) {
    Random own = random.stream(i);
    for (const auto plane : members(options_.field))
      maps[i].*plane = Pixels(white_noise(worked_.channels[i], worked_, depth_[i], own));
  }
  return sky_of(std::move(maps));
}

Sky MockSky::foregrounds(const Random& random) const {
  Simulation simulation = simulation_of(random);
  const bool of_y = options_.target.name() == "y";
  for (const Component signal :
       of_y ? std::set{Component::kTsz} : std::set{Component::kCmb, Component::kKsz})
    simulation.components.erase(signal);
  return observe(simulate(simulation, ""));
}

}  // namespace skysift
