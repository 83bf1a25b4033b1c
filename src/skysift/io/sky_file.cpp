#include "skysift/io/sky_file.h"

#include "skysift/core/log.h"
#include "skysift/core/memory.h"
#include "skysift/core/parallel.h"
#include "skysift/io/layer_file.h"
#include "skysift/sky/strip.h"

namespace skysift {
namespace {

constexpr double kDefaultGainError = 0.005;

BandChoice read_bands(Settings& settings) {
  BandChoice choice;
  for (Settings& table : settings.tables("needlets")) {
    const auto list = [&](const char* key) {
      return table.get<std::vector<double>>(key).value_or(std::vector<double>());
    };
    choice = {list("fwhm_arcmin"), list("peaks"), list("edges"), list("widths")};
    table.finish();
    const std::array given = {!choice.fwhm_arcmin.empty(), !choice.peaks.empty(),
                              !choice.edges.empty()};
    if (std::ranges::count(given, true) != 1 || (!choice.widths.empty() && choice.edges.empty())) {
      refuse("{}: give one of fwhm_arcmin, peaks, or edges (with widths to taper them)",
             table.where());
    }
  }
  return choice;
}

}  // namespace

SkyFile read_sky(const Path& path, Field field, Reading reading) {
  Settings top = Settings::from_toml(path);
  if (Settings probe = top; probe.has("nside") || probe.has("size") || probe.has("match"))
    refuse(
        "{}: nside, size and match are keys of a simulation, not of a sky; `skysift simulate` "
        "makes a sky from those",
        path.string());
  SkyFile file = read_sky(std::move(top), field, reading);
  file.files.push_back(path);
  if (reading != Reading::kHeaders) within(path.string(), [&] { flatten_small_car(file.sky); });
  return file;
}

SkyFile read_sky(Settings settings, Field field, Reading reading) {
  SkyFile result;
  Sky& sky = result.sky;
  const auto mask = LayerFile::named(settings, "mask", LayerFile::Kind::kMask);
  const auto inpaint = LayerFile::named(settings, "inpaint", LayerFile::Kind::kMask);
  const auto regions = LayerFile::named(settings, "regions", LayerFile::Kind::kLabels);
  const auto hits = LayerFile::named(settings, "hits", LayerFile::Kind::kHits);
  sky.beam = read_beam(settings, field);
  const bool assume_flat = settings.get<bool>("assume_flat").value_or(false);
  sky.lmax = settings.get<int>("lmax").value_or(0);
  sky.taper_width = settings.get<int>("taper_width").value_or(0);
  sky.bands = read_bands(settings);
  const std::string frame = settings.get<std::string>("coordinates").value_or("unknown");
  sky.frame = within(settings.where(), [&] { return parse<Frame>(frame); });
  const double gain_error = settings.get<double>("gain_error").value_or(kDefaultGainError);
  const double beam_error = settings.get<double>("beam_error").value_or(0);
  const auto fit_column = settings.get<std::string>("regions_fit_column");
  std::vector<Settings> tables = settings.tables("channel");
  settings.finish();
  if (tables.size() < 2 || tables.size() > kMaxChannels) {
    refuse("{}: a sky needs 2 to {} [[channel]] tables, not {}", settings.where(), kMaxChannels,
           tables.size());
  }

  std::vector<Placement> placements;
  double bytes = 0;
  // Headers are checked in order, and then each thread reads one channel's maps.
  std::vector<std::unique_ptr<MapFile>> open;
  Progress progress("reading the channels");
  progress.update(0);
  const auto read_open = [&] {
    const Index first = count(sky.channels) - count(open);
    parallel_for(reading == Reading::kHeaders ? 0 : count(open), [&](Index i) {
      read_maps(tables[first + i], *open[i], field, reading, sky.channels[first + i]);
    });
    open.clear();
    progress.update(1.0 * count(sky.channels) / count(tables));
  };
  for (Settings& table : tables) {
    const auto path = table.require<Path>("file");
    const MapFile& file = *open.emplace_back(std::make_unique<MapFile>(path));
    placements.push_back(file.placement());
    within(path.string(), [&] {
      require_same_place(placements[0], file.placement());
      if (!assume_flat) require_flat_enough(file.placement());
    });
    const int copies =
        1 + count(table.get<std::vector<Path>>("splits").value_or(std::vector<Path>()));
    const int planes =
        (field == Field::kT ? 1 : 2) * copies + (reading == Reading::kWithTemperature ? 1 : 0);
    bytes += static_cast<double>(file.grid()->size()) * planes * sizeof(float);
    require_memory(bytes, std::format("{}: the maps up to this one", table.where()));
    Channel& channel = sky.channels.emplace_back(read_channel(table, file, field));
    channel.name = table.get<std::string>("name").value_or(
        std::format("{} ({})", sky.channels.size(), path.filename().string()));
    channel.gain_error = table.get<double>("gain_error").value_or(gain_error);
    channel.beam_error = table.get<double>("beam_error").value_or(beam_error);
    table.finish();
    if (count(open) == threads() || &table == &tables.back()) read_open();
  }
  result.wcs_cards = placements[&sky.finest() - sky.channels.data()].cards;
  result.bytes = bytes;
  result.files = settings.files();
  if (reading == Reading::kHeaders) return result;

  if (mask) sky.mask = mask->read(placements[0]);
  if (inpaint) sky.inpaint = inpaint->read(placements[0]);
  if (regions) sky.regions = regions->read(placements[0]);
  if (hits) sky.hits = hits->read(placements[0]);
  if (regions && fit_column) {
    const MapFile file(regions->path);
    sky.region_fits = file.layer(within(regions->where, [&] { return file.find(*fit_column); }), 0);
  }
  within(settings.where(), [&] {
    sky.check(field);
    check_levels(sky, field);
    check_masks(sky, field);
  });
  return result;
}

}  // namespace skysift
