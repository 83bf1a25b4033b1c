#include "skysift/io/simulation_file.h"

#include <regex>

#include "skysift/grid/binning.h"
#include "skysift/io/channel_file.h"
#include "skysift/io/fits_map.h"
#include "skysift/io/layer_file.h"
#include "skysift/io/patch_file.h"
#include "skysift/io/settings.h"
#include "skysift/io/sky_file.h"
#include "skysift/io/table.h"
#include "skysift/physics/units.h"
#include "skysift/simulate/galaxy.h"
#include "skysift/simulate/instruments.h"
#include "skysift/simulate/match.h"

namespace skysift {
namespace {

using Numbers = std::vector<double>;

/// A whole-sky map: the file's first, or with `stokes` its first three as I, Q and U.
SkyMap read_sky_map(const Path& path, bool stokes = false) {
  const MapFile file(path);
  SkyMap map = {file.grid(), file.frame(), {Pixels(file.read(0)), {}, {}}};
  if (stokes && (file.leading() >= 3 || file.find_stokes('u') == 2)) {
    Map u = file.read(2);
    if (file.iau(2)) array(u) *= -1;
    map.maps.q = Pixels(file.read(1));
    map.maps.u = Pixels(std::move(u));
  }
  if (!map.grid->whole() || has_holes(map.maps.t.values) || has_holes(map.maps.q.values) ||
      has_holes(map.maps.u.values)) {
    refuse("{}: a map to simulate from must cover the whole sphere, with no holes", path.string());
  }
  return map;
}

/// Emission in the file's unit, or in that of the table's key `unit`.
SkyMap read_emission(Settings& table, const Path& path, const Bandpass& bandpass, bool polarized) {
  SkyMap map = read_sky_map(path, polarized);
  const std::string unit = table.get<std::string>("unit").value_or(MapFile(path).unit(0));
  if (unit.empty())
    refuse("{}: {} states no unit; give the key 'unit'", table.where(), path.string());
  map.scale = within(table.where(), [&] { return to_uk_cmb(unit, bandpass); });
  return map;
}

/// The same, for maps that must have Q and U if the simulation does.
SkyMap read_observed(Settings& table, const Path& path, const Bandpass& bandpass, bool polarized) {
  SkyMap map = read_emission(table, path, bandpass, polarized);
  if (polarized && map.maps.q.empty()) refuse("{}: polarization needs I, Q and U", path.string());
  return map;
}

/// The map that the key `hits` names, or else `shared`.
SkyMap read_hits(Settings& table, const SkyMap& shared) {
  const auto named = LayerFile::named(table, "hits", LayerFile::Kind::kHits);
  if (!named) return shared;
  const Layer layer = named->read({});
  const double peak = array(layer.pixels.values).maxCoeff();
  if (!layer.grid->curved() || !(peak > 0 && std::isfinite(peak))) {
    refuse("{}: hits must be a HEALPix or CAR map with a positive peak", named->path.string());
  }
  return {layer.grid, layer.frame, {layer.pixels, {}, {}}, 1 / peak};
}

Noise read_noise(Settings& table, const std::string& prefix, Noise noise) {
  noise.uk_arcmin = table.get<double>(prefix + "noise_uk_arcmin").value_or(noise.uk_arcmin);
  noise.knee = table.get<double>(prefix + "knee").value_or(noise.knee);
  noise.slope = table.get<double>(prefix + "knee_slope").value_or(noise.slope);
  return noise;
}

SimulatedChannel read_channel(Settings& table, const SimulatedChannel& shared, bool polarized) {
  SimulatedChannel channel = shared;
  channel.bandpass = read_bandpass(table);
  channel.name = table.get<std::string>("name").value_or(
      std::format("{:.4g}GHz", channel.bandpass.nominal_ghz()));
  channel.beam = read_beam(table, polarized ? Field::kE : Field::kT, channel.bandpass.nominal_ghz())
                     .value_or(Beam());
  channel.gain_error = table.get<double>("gain_error").value_or(shared.gain_error);
  channel.noise = read_noise(table, "", {});
  Noise scaled = channel.noise;
  scaled.uk_arcmin *= std::numbers::sqrt2;
  channel.polarized_noise = read_noise(table, "pol_", scaled);
  channel.hits = read_hits(table, shared.hits);
  if (const auto path = table.get<Path>("file")) {
    channel.foregrounds = read_observed(table, *path, channel.bandpass, polarized);
  }
  table.finish();
  return channel;
}

std::vector<SimulatedChannel> read_channels(Settings& top, bool polarized) {
  SimulatedChannel shared = {"", Bandpass(), Beam(), top.get<double>("gain_error").value_or(0)};
  shared.hits = read_hits(top, {});
  std::vector<SimulatedChannel> channels;
  for (const auto& name :
       top.get<std::vector<std::string>>("instrument").value_or(std::vector<std::string>())) {
    for (SimulatedChannel channel :
         within(top.where(), [&] { return preset_channels(parse<Instrument>(name)); })) {
      if (polarized && channel.polarized_noise.uk_arcmin == 0) continue;
      channel.name = lower(name) + "_" + channel.name;
      channel.gain_error = shared.gain_error;
      channel.hits = shared.hits;
      channels.push_back(std::move(channel));
    }
  }
  for (Settings& table : top.tables("channel"))
    channels.push_back(read_channel(table, shared, polarized));
  return channels;
}

GalacticTemplate read_template(Settings& table, Component component, const Simulation& simulation) {
  GalacticTemplate source;
  source.component = component;
  source.ghz = table.require<double>("freq_ghz");
  source.map = read_emission(table, table.require<Path>("file"), Bandpass(source.ghz),
                             simulation.field != Field::kT);
  source.small_scales = table.get<bool>("small_scales").value_or(true);
  source.layer = table.get<int>("layer").value_or(0);
  if (table.has("layer") && source.layer < 1) refuse("{}: layer must be 1 or more", table.where());
  for (const std::string key : {"beta", "temperature", "peak_ghz"}) {
    const auto range = simulation.ranges.find(name_of(component) + "." + key);
    if (range == simulation.ranges.end() || !table.has(key)) continue;
    Numbers values;
    if (table.require<Json>(key).is_string()) {
      const SkyMap map = source.parameter_maps[key] = read_sky_map(table.require<Path>(key));
      values = {array(map.maps.t.values).minCoeff(), array(map.maps.t.values).maxCoeff()};
    } else {
      values.assign(2, source.parameters[key] = table.require<double>(key));
    }
    within(table.where() + ": " + key, [&] { Range(range->second).set(values[0], values[1]); });
  }
  table.finish();
  return source;
}

/// The columns in the order of a CmbRow. CAMB, CLASS and Planck each have their own, so titles
/// outrank places. The lensing potential's spectra may follow, where the tensors' otherwise would.
std::vector<Table::Column> cmb_columns(const Path& path) {
  std::vector<Table::Column> columns = read_text_table(path, 5).columns;
  const auto titled = [](const std::string& word) {
    return [pattern = std::regex("(^|[^a-z])(" + word + ")($|[^a-z])")](const Table::Column& one) {
      return std::regex_search(one.title, pattern);
    };
  };
  std::erase_if(columns, [](const Table::Column& column) { return column.values.empty(); });
  std::erase_if(columns, titled("pp|[te]p|p[te]|phiphi|[te]phi|dd|[te]d|d[te]"));
  if (columns.size() < 5) refuse("{}: expected columns of ell, TT, EE, BB and TE", path.string());
  const std::array words = {"tt", "ee", "bb", "te"};
  if (std::ranges::all_of(words,
                          [&](auto word) { return std::ranges::any_of(columns, titled(word)); })) {
    auto place = columns.begin();
    for (const char* word : {"l|ell|multipole", "tt", "ee", "bb", "te"}) {
      const auto found = std::find_if(place, columns.end(), titled(word));
      if (found != columns.end()) std::rotate(place, found, found + 1);
      ++place;
    }
  }
  columns.resize(columns.size() == std::tuple_size_v<CmbRow> ? columns.size() : 5);
  return columns;
}

std::vector<CmbRow> read_cmb_table(const Path& path) {
  const std::vector<Table::Column> columns = cmb_columns(path);
  if (const double peak = std::ranges::max(columns[1].values); peak > 0 && peak < 1e-6)
    refuse("{}: TT peaks at {:.2g}; expected D_ell in uK^2", path.string(), peak);
  std::vector<CmbRow> table(columns[0].values.size(), CmbRow{});
  for (size_t i = 0; i < table.size(); ++i) {
    CmbRow& row = table[i];
    for (size_t c = 0; c < columns.size(); ++c) row[c] = columns[c].values[i];
    if ((i > 0 && row[0] <= table[i - 1][0]) ||
        std::min({row[1], row[2], row[3], row[5], row[6]}) < 0) {
      refuse(
          "{}: at ell = {:g}, expected rising ell and then TT, EE, BB, TE, with only TE negative",
          path.string(), row[0]);
    }
  }
  return table;
}

/// The table of a component, or [noise]: its ranges, and whatever files it takes.
void read_section(Settings& table, const std::string& section, Simulation& simulation) {
  for (auto& [name, range] : simulation.ranges) {
    if (!name.starts_with(section + ".")) continue;
    const std::string key = name.substr(section.size() + 1);
    const auto values = table.get<Numbers>(key);
    if (!values) continue;
    within(table.where() + ": " + key, [&] {
      if (values->empty() || values->size() > 2) refuse("expected a value or [low, high]");
      range.set(values->front(), values->back());
    });
  }
  for (const Component component : kGalactic) {
    if (section != name_of(component)) continue;
    for (Settings& source : table.tables("template")) {
      simulation.templates.push_back(read_template(source, component, simulation));
    }
  }
  if (section == "cmb") {
    if (const auto path = table.get<Path>("spectra")) simulation.cmb_table = read_cmb_table(*path);
  }
  table.finish();
}

void read_region(Settings& table, Region& region) {
  const Numbers latitude = table.get<Numbers>("latitude").value_or(Numbers{0, 90});
  if (latitude.size() != 2 ||
      !(0 <= latitude[0] && latitude[0] <= latitude[1] && latitude[1] <= 90)) {
    refuse("{}: latitude is [low, high] of |b|, from 0 to 90 degrees", table.where());
  }
  region.latitude = {latitude[0], latitude[1]};
  const Numbers quadrants = table.get<Numbers>("quadrants").value_or(Numbers{1, 2, 3, 4});
  const auto valid = [](double q) { return q == 1 || q == 2 || q == 3 || q == 4; };
  if (quadrants.empty() || !std::ranges::all_of(quadrants, valid)) {
    refuse("{}: quadrants is a list of 1, 2, 3 or 4", table.where());
  }
  region.quadrants.assign(quadrants.begin(), quadrants.end());
  table.finish();
}

void read_signal(Settings& table, Simulation& simulation) {
  if (const auto path = table.get<Path>("cmb")) {
    simulation.cmb_map = read_observed(table, *path, Bandpass(), simulation.field != Field::kT);
  }
  if (const auto path = table.get<Path>("y")) simulation.y_map = read_sky_map(*path);
  simulation.signal_in_channels = table.get<bool>("in_channels").value_or(false);
  table.finish();
}

std::set<Component> read_components(Settings& top, const Simulation& simulation) {
  if (const auto names = top.get<std::vector<std::string>>("components")) {
    std::set<Component> components;
    for (const std::string& name : *names) {
      components.insert(within(top.where(), [&] { return parse<Component>(name); }));
    }
    return components;
  }
  // The user's own foregrounds stand in for all of ours.
  const auto own = [](const SimulatedChannel& channel) { return bool(channel.foregrounds); };
  if (std::ranges::any_of(simulation.channels, own)) return {Component::kCmb};
  return simulation.components;
}

int read_splits(Settings& top, const Simulation& simulation) {
  const int splits = top.get<int>("splits").value_or(0);
  if (splits == 0) return 0;
  if (simulation.nside == 0) refuse("{}: splits needs nside; a patch set has none", top.where());
  if (splits < 2 || splits > kMaxSplits)
    refuse("{}: splits = {} is outside 2 to {}", top.where(), splits, kMaxSplits);
  return splits;
}

Simulation read_instrument(Settings& top, Field field) {
  Simulation simulation;
  simulation.field = field;
  if (const auto nside = top.get<int>("nside")) {
    if (*nside == 0 || top.has("size") || top.has("pixel_arcmin") || top.has("region")) {
      refuse(
          "{}: give a positive nside for the sphere, or size, pixel_arcmin and [region] for "
          "patches",
          top.where());
    }
    simulation.nside = *nside;
  } else {
    if (!top.has("size"))
      refuse("{}: a simulation needs nside for the sphere, or size and pixel_arcmin for patches",
             top.where());
    simulation.size = top.require<int>("size");
    simulation.pixel_arcmin = top.require<double>("pixel_arcmin");
  }
  simulation.channels = read_channels(top, simulation.field != Field::kT);
  simulation.common_beam = simulation.nside == 0;
  for (const SimulatedChannel& channel : simulation.channels) {
    if (channel.beam.fwhm_arcmin() > simulation.beam.fwhm_arcmin()) simulation.beam = channel.beam;
  }
  simulation.beam = read_beam(top).value_or(simulation.beam);
  return simulation;
}

Simulation read_match(Settings& top, const Path& path, Field field, const Spectrum& target) {
  for (const char* key : {"nside", "pixel_arcmin", "beam_arcmin", "beam", "instrument", "channel",
                          "gain_error", "hits"}) {
    if (top.has(key))
      refuse("{}: leave out '{}', since 'match' gives the instrument", top.where(), key);
  }
  const auto set = open_patch_set(path, false);
  Simulation simulation =
      within(path.string(), [&] { return matching_simulation(*set, field, target); });
  simulation.size = top.get<int>("size").value_or(simulation.size);
  return simulation;
}

}  // namespace

std::vector<Path> simulation_files(const Path& toml) {
  Settings top = Settings::from_toml(toml);
  const std::array keys = {"match", "size", "pixel_arcmin", "nside", "instrument"};
  if (std::ranges::none_of(keys, [&](const char* key) { return top.has(key); })) return {};
  std::vector<Path> files = top.files_named();
  files.insert(files.begin(), toml);
  return files;
}

Simulation read_simulation(const Path& toml, const Spectrum& target) {
  Settings top = Settings::from_toml(toml);
  const std::string name = top.get<std::string>("field").value_or("T");
  const Field field = within(top.where(), [&] { return parse<Field>(name); });
  const auto set = top.get<Path>("match");
  Simulation simulation = set ? read_match(top, *set, field, target) : read_instrument(top, field);
  simulation.count = top.get<int>("count").value_or(1);
  simulation.seed = top.get<int>("seed").value_or(0);
  simulation.lmax = top.get<int>("lmax").value_or(simulation.lmax);
  simulation.splits = read_splits(top, simulation);
  simulation.correlated = top.get<bool>("correlated").value_or(false);
  simulation.with_temperature = top.get<bool>("temperature").value_or(false);
  simulation.components = read_components(top, simulation);

  std::set<std::string> sections;
  for (const auto& entry : simulation.ranges) sections.insert(split(entry.first, ".")[0]);
  for (const std::string& section : sections) {
    for (Settings& table : top.tables(section)) read_section(table, section, simulation);
  }
  for (Settings& table : top.tables("region")) read_region(table, simulation.region);
  for (Settings& table : top.tables("signal")) read_signal(table, simulation);
  top.finish();
  within(top.where(), [&] { simulation.check(); });
  return simulation;
}

}  // namespace skysift
