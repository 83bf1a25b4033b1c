#include "skysift/io/archive.h"

#include <map>
#include <regex>

#include "skysift/io/fits_map.h"
#include "skysift/io/table.h"

namespace skysift {
namespace {

/// Ways to divide a survey's data, the best first. Splits of two ways share their noise.
constexpr std::array kSplitWords = {
    R"((halfmission-|hm)\d+)",  R"((set|split)\d+)", R"(npipe6v\d+[ab](?=_))", "year-(1-3|2-4)",
    "survey-(1-3-5-6-7-8|2-4)", R"(ringhalf-\d)",    "(odd|even)ring"};
constexpr auto kDepthWord = "ivar|hits";

std::string lower_name(const Path& path) { return lower(path.filename().string()); }

bool named_like(const Path& path, const std::string& pattern) {
  return std::regex_search(lower_name(path), std::regex(pattern));
}

/// The place in kSplitWords of the word in a name; past their end for a map of all the data.
size_t way_of_splitting(const Path& path) {
  return std::ranges::find_if(kSplitWords, [&](auto word) { return named_like(path, word); }) -
         kSplitWords.begin();
}

/// What is left of a name without the words that tell a channel's files apart.
std::string family_of(const Path& path) {
  static const std::regex kNpipeHalf(R"((npipe6v\d+)[ab])");
  static const std::regex kRole(
      std::format(R"([_.-]({}|{}|full|coadd|map|srcfree|fits|gz)(?=[_.-]|$))",
                  join({kSplitWords.begin(), kSplitWords.end()}, "|"), kDepthWord));
  return std::regex_replace(std::regex_replace(lower_name(path), kNpipeHalf, "$1"), kRole, "");
}

ChannelFiles channel_of(const Path& path) {
  const MapFile file(path);
  ChannelFiles channel = {path, band_named(lower_name(path))};
  if (!channel.band)
    channel.band = band_named(lower(file.card(0, "TELESCOP") + " " + file.card(0, "FREQ") + " "));
  // Planck gives GHz, and radio astronomers Hz.
  const double stated = to_number(file.card(0, "FREQ")).value_or(0);
  channel.ghz = channel.band ? channel.band->ghz : stated > 1e6 ? stated / 1e9 : stated;
  static const std::regex kGhz(R"((\d+(?:\.\d+)?)_?ghz)");
  const std::string name = lower_name(path);
  if (std::smatch ghz; channel.ghz <= 0 && std::regex_search(name, ghz, kGhz))
    channel.ghz = to_number(ghz.str(1)).value_or(0);
  channel.smoothed = to_number(file.card(0, "FWHM")).value_or(0) != 0 ||
                     named_like(path, "smooth|smth|deg(?!rade)|arcmin|fwhm");
  return channel;
}

void add_split(Archive& archive, const Path& path) {
  const auto channel = std::ranges::find_if(archive.channels, [&](const ChannelFiles& one) {
    return family_of(one.map) == family_of(path) &&
           way_of_splitting(one.map) == kSplitWords.size() &&
           named_like(one.map, "srcfree") == named_like(path, "srcfree");
  });
  if (channel == archive.channels.end()) {
    archive.channels.push_back(channel_of(path));  // a part of the data, to be used alone
  } else if (channel->splits.empty() ||
             way_of_splitting(channel->splits[0]) == way_of_splitting(path)) {
    channel->splits.push_back(path);
  } else {
    archive.left_out.emplace_back(path, "it shares its noise with the channel's splits");
  }
}

void add_depth(Archive& archive, const Path& path) {
  bool used = false;
  for (ChannelFiles& channel : archive.channels) {
    if (family_of(channel.map) != family_of(path) || way_of_splitting(path) < kSplitWords.size())
      continue;
    channel.hits = path;
    used = true;
  }
  if (used) return;
  if (way_of_splitting(path) == kSplitWords.size() && channel_of(path).ghz <= 0) {
    archive.hits.push_back(path);
  } else {
    archive.left_out.emplace_back(path, "it is not the depth of one of the channels");
  }
}

/// Whether a table's name has the channel's band, and its array if both names have one.
bool names_band(const Path& table, const ChannelFiles& channel) {
  const SurveyBand& band = *channel.band;
  const std::string name = lower_name(table);
  if (band.survey == Survey::kWmap) {
    const auto named = band_named(name);
    return named && named->survey == band.survey && named->label == band.label;
  }
  static const std::regex kArray(R"(pa\d)");
  std::smatch array;
  if (std::regex_search(name, array, kArray) && !named_like(channel.map, array.str())) return false;
  // Planck's beams are those of a product of two maps, such as 100x143 or 100hm1x100hm2.
  if (named_like(table, R"(\dx\d)"))
    return named_like(table, std::format(R"(\D0*{0}x0*{0}\D)", band.label));
  return named_like(table, std::format(R"((^|\D)0*{}\D)", band.label));
}

/// Whether Planck's instrument model has an extension of this kind for the channel.
bool model_has(const Path& model, const std::string& kind, const ChannelFiles& channel) {
  const std::regex wanted(std::format(R"({}_f?0*{}(x\d+)?)", kind, channel.band->label));
  return channel.band->survey == Survey::kPlanck &&
         std::ranges::any_of(table_names(model), [&](const std::string& name) {
           return std::regex_match(lower(name), wanted);
         });
}

/// Offers a file that is not a map to each channel, as its beam or bandpass. True if one takes it.
bool offer_table(Archive& archive, const Path& path) {
  const bool model = named_like(path, R"(rimo.*\.fits)");
  const auto suits = [&](const ChannelFiles& channel, const char* kind, const char* word) {
    return channel.band && (model ? model_has(path, kind, channel)
                                  : named_like(path, word) && names_band(path, channel));
  };
  bool taken = false;
  for (ChannelFiles& channel : archive.channels) {
    const bool beam = !channel.smoothed && suits(channel, "beamwf", "(^|_)[bw]l_|beam(?!.*prof)");
    const bool bandpass = suits(channel, "bandpass", "bandpass|passband");
    if (beam) channel.beams.push_back(path);
    if (bandpass) channel.bandpasses.push_back(path);
    taken = taken || beam || bandpass;
  }
  return taken;
}

}  // namespace

Archive sort_archive(const std::vector<Path>& files) {
  Archive archive;
  std::vector<Path> splits;
  std::vector<Path> depths;
  std::map<Path, std::string> not_maps;
  for (const Path& path : files) {
    require_file(path);
    try {
      const MapFile file(path);
    } catch (const InputError& error) {
      not_maps[path] = error.what();
      continue;
    }
    if (named_like(path, "mask(?!ed)")) {
      const bool sources = named_like(path, "point_?(src|source)|(^|_)pts(rc)?[_.-]");
      (sources ? archive.source_masks : archive.masks).push_back(path);
    } else if (named_like(path, "xlink|_w?cov[_.]|rgn_defn")) {
      archive.left_out.emplace_back(path, "it is not a map of the sky's brightness");
    } else if (named_like(path, kDepthWord)) {
      depths.push_back(path);
    } else if (way_of_splitting(path) < kSplitWords.size()) {
      splits.push_back(path);
    } else {
      archive.channels.push_back(channel_of(path));
    }
  }
  std::ranges::stable_sort(splits, {}, way_of_splitting);
  for (const Path& path : splits) add_split(archive, path);
  for (const Path& path : depths) add_depth(archive, path);
  for (const auto& [path, why] : not_maps) {
    if (offer_table(archive, path)) continue;
    const bool table = named_like(path, "(^|_)[bw]l_|beam|bandpass|passband|rimo");
    archive.left_out.emplace_back(path, table ? "its name suits none of the channels" : why);
  }
  std::ranges::stable_sort(archive.channels, {}, [](const ChannelFiles& channel) {
    return std::pair(channel.ghz <= 0, channel.ghz);
  });
  return archive;
}

}  // namespace skysift
