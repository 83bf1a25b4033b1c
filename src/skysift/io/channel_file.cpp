#include "skysift/io/channel_file.h"

#include <ranges>
#include <regex>

#include "skysift/core/log.h"
#include "skysift/grid/frames.h"
#include "skysift/io/layer_file.h"
#include "skysift/physics/emission.h"
#include "skysift/physics/units.h"

namespace skysift {
namespace {

/// The maps that a field needs, where no `column` names them; none if that is in doubt.
std::vector<int> evident_maps(const MapFile& file, Field field) {
  const std::vector<std::string> names(file.names().begin(), file.names().begin() + file.leading());
  const int size = count(names);
  const bool cube = names[0].empty() ? size > 3 || (size == 2 && field == Field::kT)
                                     : std::ranges::count(names, names[0]) > 1;
  if (cube) refuse("the file is a cube of {} planes; choose with column = N, counted from 0", size);
  if (field == Field::kT) {
    if (stokes_of(names[0]) == 0) return {0};
    if (file.find_stokes('t') < 0) refuse("the file holds Q and U but no T; use --field E or B");
    return {file.find_stokes('t')};
  }
  std::vector named = {file.find_stokes('q'), file.find_stokes('u')};
  if (std::ranges::min(named) >= 0) return named;
  static const std::regex kNotStokes("obs|hit|cov|var|err|sigma|weight|mask|conf");
  if (size < 2 || size > 3 || std::regex_search(lower(join(names)), kNotStokes) ||
      stokes_of(names[size - 2]) != 0 || stokes_of(names[size - 1]) != 0) {
    return {};
  }
  return {size - 2, size - 1};
}

/// Which of a file's maps to read: T, or Q and U.
std::vector<int> choose_maps(Settings& settings, const MapFile& file, Field field) {
  const auto words = settings.get<std::vector<std::string>>("column");
  return within(settings.where(), [&] {
    std::vector<int> chosen;
    for (const std::string& word : words.value_or(std::vector<std::string>()))
      chosen.push_back(file.find(word));
    if (chosen.empty()) chosen = evident_maps(file, field);
    const bool polarized = field != Field::kT;
    if (chosen.size() == 3)
      return polarized ? std::vector{chosen[1], chosen[2]} : std::vector{chosen[0]};
    if (chosen.size() == (polarized ? 2 : 1)) return chosen;
    refuse("field {} needs {}; name them with column = {}, from the file's {}{}", name_of(field),
           polarized ? "Q and U maps" : "one map", polarized ? "[Q, U]" : "T", file.contents(),
           polarized ? ", or leave the channel out if it has none" : "");
  });
}

/// What a channel says of its Q and U. It outranks the headers.
struct PolarizationKeys {
  explicit PolarizationKeys(Settings& settings) : flat_pol(settings.get<bool>("flat_pol")) {
    const std::string name = lower(settings.get<std::string>("polcconv").value_or(""));
    if (!name.empty() && name != "iau" && name != "cosmo")
      refuse("{}: polcconv is IAU or COSMO", settings.where());
    if (!name.empty()) iau = name == "iau";
  }

  std::optional<bool> flat_pol;
  std::optional<bool> iau;
};

/// What a channel says of how to read its maps, and of those that go with them.
struct MapKeys {
  explicit MapKeys(Settings& settings)
      : convention(settings),
        splits(settings.get<std::vector<Path>>("splits").value_or(std::vector<Path>())) {
    if (splits.size() == 1 || splits.size() > kMaxSplits)
      refuse("{}: splits names two files or more, up to {}", settings.where(), kMaxSplits);
    const auto own_file = settings.require<Path>("file");
    mask = LayerFile::named(settings, "mask", LayerFile::Kind::kMask, own_file);
    hits = LayerFile::named(settings, "hits", LayerFile::Kind::kHits, own_file);
  }

  PolarizationKeys convention;
  std::vector<Path> splits;
  std::optional<LayerFile> mask;
  std::optional<LayerFile> hits;
};

Stokes read_stokes(const MapFile& file, const std::vector<int>& chosen,
                   const PolarizationKeys& keys) {
  Map first = file.read(chosen[0]);
  if (chosen.size() == 1) return {Pixels(std::move(first)), {}, {}};
  Map u = file.read(chosen[1]);
  if (keys.iau ? *keys.iau : file.iau(chosen[1])) array(u) *= -1;
  const auto flat_pol = keys.flat_pol ? keys.flat_pol : file.flag(chosen[1], "FLATPOL");
  refer_to_axes(file.placement(), flat_pol, first, u);
  return {{}, Pixels(std::move(first)), Pixels(std::move(u))};
}

/// A channel's own mask or hits. They are in its frame unless their file states another.
std::optional<Layer> read_own_layer(const std::optional<LayerFile>& named, const MapFile& file,
                                    Frame frame) {
  if (!named) return std::nullopt;
  Layer layer = named->read(file.placement());
  if (layer.frame == Frame::kUnknown || layer.frame == file.frame()) layer.frame = frame;
  within(named->where, [&] { check_footprint(layer); });
  return layer;
}

/// A map's typical fluctuation in uK_CMB: the interquartile range of some of its pixels.
double level_of(const Channel& channel, Field field) {
  const MapView map = planes(channel.maps, field)[0];
  std::vector<float> values;
  for (size_t i = 0; i < map.size(); i += 1 + map.size() / 4001) {
    if (!std::isnan(map[i]) && map[i] != 0) values.push_back(map[i]);
  }
  if (values.size() < 100) return 0;
  const auto ranked = [&](size_t rank) {
    std::ranges::nth_element(values, values.begin() + static_cast<Index>(rank));
    return values[rank];
  };
  return (ranked(3 * values.size() / 4) - ranked(values.size() / 4)) * channel.to_uk;
}

}  // namespace

Channel read_channel(Settings& settings, const MapFile& file, Field field) {
  Channel channel;
  channel.is_template = settings.get<bool>("template").value_or(false);
  if (!channel.is_template || settings.has("freq_ghz") || settings.has("bandpass") ||
      settings.has("instrument"))
    channel.bandpass = read_bandpass(settings);
  const auto beam = read_beam(settings, field, channel.bandpass.nominal_ghz());
  if (!beam)
    refuse("{}: write beam_arcmin = NUMBER (0 for none) or beam = \"FILE\"", settings.where());
  channel.beam = *beam;
  channel.grid = file.grid();
  channel.frame = file.frame();
  if (const auto stated = settings.get<std::string>("coordinates")) {
    channel.frame = within(settings.where(), [&] { return parse<Frame>(*stated); });
  }
  channel.has_pixel_window = settings.get<bool>("pixel_window").value_or(true);
  channel.transfer = read_transfer(settings, field);
  if (const auto cut = settings.get<std::vector<double>>("fourier_cut")) {
    if (cut->size() != 2 || std::ranges::min(*cut) < 0)
      refuse("{}: fourier_cut is [l_x, l_y]", settings.where());
    channel.fourier_cut = {cut->front(), cut->back()};
  }

  const std::vector<int> chosen = choose_maps(settings, file, field);
  const std::string unit = settings.get<std::string>("unit").value_or(file.unit(chosen[0]));
  if (!channel.is_template) {
    if (unit.empty())
      refuse("{}: the file's header gives no unit; write, for example, unit = \"K_CMB\"",
             settings.where());
    channel.to_uk = within(settings.where(), [&] { return to_uk_cmb(unit, channel.bandpass); });
  }
  const MapKeys checked(settings);
  return channel;
}

void read_maps(Settings& settings, const MapFile& file, Field field, Reading reading,
               Channel& channel) {
  const MapKeys keys(settings);
  const auto& [convention, splits, mask, hits] = keys;
  const std::vector<int> chosen = choose_maps(settings, file, field);
  channel.mask = read_own_layer(mask, file, channel.frame);
  channel.hits = read_own_layer(hits, file, channel.frame);
  channel.maps = within(settings.where(), [&] { return read_stokes(file, chosen, convention); });
  if (reading == Reading::kWithTemperature && chosen == std::vector{1, 2} &&
      file.unit(0) == file.unit(1)) {
    channel.maps.t = Pixels(file.read(0));
  }
  for (const Path& path : splits) {
    const MapFile split(path);
    const std::vector<int> own = within(path.string(), [&] {
      require_same_place(file.placement(), split.placement());
      std::vector<int> columns = choose_maps(settings, split, field);
      if (split.grid()->rings() != file.grid()->rings() ||
          frames_differ(split.frame(), file.frame()) ||
          split.unit(columns[0]) != file.unit(chosen[0])) {
        refuse("a split must have its channel's grid, coordinates and unit");
      }
      return columns;
    });
    channel.splits.push_back(
        within(path.string(), [&] { return read_stokes(split, own, convention); }));
  }
}

void check_footprint(const Layer& layer) {
  const auto values = array(layer.pixels.values);
  // An apodized mask may ring a little below zero.
  if (!(values > 0).any() || !values.isFinite().all() ||
      values.minCoeff() < -1e-3F * values.maxCoeff()) {
    refuse("its values must be finite, nowhere negative, and somewhere positive");
  }
}

void check_levels(const Sky& sky, Field field) {
  // Between 60 and 230 GHz the sky is of like brightness in every channel. Outside, foregrounds
  // may rise as fast as synchrotron or dust do.
  const auto allowance = [](double ghz) {
    if (ghz < 60) return std::pow(ghz / 60, -3.3);
    return std::max(1.0, Bandpass(ghz).uk_cmb(EmissionLaw::modified_black_body(230, 1.8, 20)));
  };
  std::vector<std::pair<const Channel*, double>> levels;
  for (const Channel& channel : sky.channels) {
    const double level = channel.is_template ? 0 : level_of(channel, field);
    if (level > 0) levels.emplace_back(&channel, level);
  }
  // Such maps are not refused, since one part of a simulation can be as faint as this.
  if (!levels.empty() && std::ranges::min(levels | std::views::values) < 1e-3)
    note("in their units, the maps vary by under 0.001 uK_CMB; check that they are not in K");
  for (const auto& [channel, level] : levels) {
    const double most = allowance(channel->bandpass.nominal_ghz());
    if (level > 2e4 * most)
      refuse(
          "channel {}: in its unit, the map varies by {:.3g} uK_CMB, far more than the sky; check "
          "the unit",
          channel->name, level);
    for (const auto& [other, faint] : levels) {
      // tSZ alone has a null near 217 GHz, and noise differs between beams.
      const bool comparable = std::abs(other->bandpass.nominal_ghz() - 218) > 12 &&
                              other->beam.fwhm_arcmin() < 10 * channel->beam.fwhm_arcmin() + 10;
      if (comparable && level > 300 * most * faint) {
        refuse(
            "in their units, channel {} varies by {:.3g} uK_CMB and channel {} by {:.3g}; check "
            "both units",
            channel->name, level, other->name, faint);
      }
    }
  }
}

}  // namespace skysift
