#include "skysift/jobs/init.h"

#include <set>

#include "skysift/core/log.h"
#include "skysift/io/archive.h"
#include "skysift/io/fits_map.h"
#include "skysift/io/output.h"
#include "skysift/physics/units.h"

namespace skysift {
namespace {

namespace fs = std::filesystem;

/// The satellites' maps are Galactic, though not every header says so.
Frame frame_of(const ChannelFiles& files) {
  const Frame stated = MapFile(files.map).frame();
  const bool satellite =
      files.band && (files.band->survey == Survey::kPlanck || files.band->survey == Survey::kWmap);
  return stated == Frame::kUnknown && satellite ? Frame::kGalactic : stated;
}

class Draft {
 public:
  explicit Draft(Path folder) : folder_(std::move(folder)) {}

  void line(const std::string& text) { text_ += text + "\n"; }
  void ask(const std::string& key, const std::string& why) {
    line(std::format("# {} =    # FILL IN: {}", key, why));
  }
  void leave_out(const Path& path, const std::string& why) {
    line(std::format("# {} is left out: {}", quoted(path), to_text(why)));
  }
  std::string quoted(const Path& path) const {
    // Not through links: the last part of a name may be all that tells of its band.
    const Path relative =
        fs::proximate(fs::absolute(path).parent_path(), folder_) / path.filename();
    const Path shown = path.is_absolute() ? path : relative.lexically_normal();
    return Json(shown.string()).dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  void add_layer(const std::string& key, const std::vector<Path>& paths);
  void add_channel(const ChannelFiles& files, bool shares_frequency);
  const std::string& text() const { return text_; }

 private:
  /// Writes the key if there is one file for it, and asks if there are several. True if it wrote.
  bool choose(const std::string& key, const std::vector<Path>& paths);
  void ask_column(const std::string& key, const Path& path);
  void add_frequency(const ChannelFiles& files);
  void add_beam(const ChannelFiles& files, const MapFile& file);
  std::string listed(const std::vector<Path>& paths) const;

  Path folder_;
  std::string text_;
};

void Draft::ask_column(const std::string& key, const Path& path) {
  const MapFile file(path);
  if (file.names().size() > 1) ask(key + "_column", "one of its " + file.contents());
}

std::string Draft::listed(const std::vector<Path>& paths) const {
  std::vector<std::string> names;
  for (const Path& path : paths) names.push_back(quoted(path));
  return join(names);
}

bool Draft::choose(const std::string& key, const std::vector<Path>& paths) {
  if (paths.size() == 1) line(key + " = " + quoted(paths[0]));
  if (paths.size() > 1) ask(key, "one of " + listed(paths));
  return paths.size() == 1;
}

void Draft::add_layer(const std::string& key, const std::vector<Path>& paths) {
  if (choose(key, paths)) ask_column(key, paths[0]);
}

void Draft::add_frequency(const ChannelFiles& files) {
  if (files.band) line(std::format("instrument = \"{}\"", name_of(files.band->survey)));
  if (files.ghz <= 0) return ask("freq_ghz", "the frequency, or else template = true");
  line(std::format("freq_ghz = {:g}{}", files.ghz,
                   files.bandpasses.empty() ? "    # for y, add bandpass = \"FILE\"" : ""));
  choose("bandpass", files.bandpasses);
}

void Draft::add_beam(const ChannelFiles& files, const MapFile& file) {
  const auto card = [&](const char* key) { return to_number(file.card(0, key)).value_or(0); };
  const auto& band = files.band;
  if (card("BMAJ") > 0) {
    const double minor = card("BMIN") > 0 ? card("BMIN") : card("BMAJ");
    line(std::format("beam_arcmin = {:g}", 60 * std::sqrt(card("BMAJ") * minor)));
  } else if (band && band->survey == Survey::kWmap &&
             lower(files.map.filename().string()).find("_smth_") != std::string::npos) {
    line("beam_arcmin = 60");
  } else if (!files.beams.empty()) {
    choose("beam", files.beams);
  } else if (band && band->beam_arcmin > 0 && !files.smoothed) {
    line(std::format("beam_arcmin = {:g}    # nominal; a measured beam = \"FILE\" is better",
                     band->beam_arcmin));
  } else {
    ask("beam_arcmin", "the FWHM of this map's beam, or else beam = \"FILE\"");
  }
}

void Draft::add_channel(const ChannelFiles& files, bool shares_frequency) {
  const MapFile file(files.map);
  const auto& band = files.band;
  line("\n[[channel]]\nfile = " + quoted(files.map));
  if (shares_frequency)
    line("# CHECK: another channel has this frequency. If they share any data, remove one.");
  if (file.names()[0].empty() && file.leading() > 3)
    ask("column", "one of its " + file.contents() + ", counted from 0");
  add_frequency(files);
  add_beam(files, file);
  line(band && band->gain_error > 0 ? std::format("gain_error = {:g}", band->gain_error)
                                    : "# gain_error is not known, so the sky's holds");
  try {
    to_uk_cmb(file.unit(0), Bandpass());
    line("unit = " + Json(file.unit(0)).dump(-1, ' ', false, Json::error_handler_t::replace));
  } catch (const InputError&) {
    ask("unit", "such as \"K_CMB\", \"uK_RJ\" or \"MJy/sr\"");
  }
  if (const Frame frame = frame_of(files); frame != Frame::kUnknown)
    line(std::format("coordinates = \"{}\"", name_of(frame)));
  if (!files.hits.empty()) {
    add_layer("hits", {files.hits});
  } else if (const auto hits = std::ranges::find(file.names(), "hits", lower);
             hits != file.names().end()) {
    line(std::format("hits_column = \"{}\"", *hits));
  }
  if (files.splits.size() > 1) line("splits = [" + listed(files.splits) + "]");
  if (files.splits.size() == 1) leave_out(files.splits[0], "a channel needs two splits or more");
}

}  // namespace

std::string draft_sky(const std::vector<Path>& files, const Path& folder) {
  Draft draft(folder);
  draft.line("# A sky for skysift. Complete any line that says FILL IN, and remove its first #.");
  const Archive archive = sort_archive(files);
  for (const auto& [path, why] : archive.left_out) draft.leave_out(path, why);
  if (archive.channels.empty()) refuse("none of the files is a channel's map:\n{}", draft.text());
  draft.add_layer("mask", archive.masks);
  draft.add_layer("inpaint", archive.source_masks);
  draft.add_layer("hits", archive.hits);
  std::set<Frame> frames;
  for (const ChannelFiles& channel : archive.channels) frames.insert(frame_of(channel));
  frames.erase(Frame::kUnknown);
  if (frames.size() > 1) draft.ask("coordinates", "the output's frame; the channels' differ");
  for (const ChannelFiles& channel : archive.channels) {
    draft.add_channel(channel, channel.ghz > 0 && std::ranges::count(archive.channels, channel.ghz,
                                                                     &ChannelFiles::ghz) > 1);
  }
  return draft.text();
}

void write_draft_sky(const std::vector<Path>& files, const Path& output) {
  if (fs::exists(output)) refuse("{}: it exists already; remove it first", output.string());
  const std::string text = draft_sky(files, fs::absolute(output).parent_path());
  write_bytes(output, text);
  const auto says = [&](const char* word) { return text.find(word) != std::string::npos; };
  note("wrote " + output.string() +
       (says("# FILL IN") ? "; complete the lines that say FILL IN" : "") +
       (says("# CHECK") ? "; some channels share a frequency, and say CHECK" : ""));
}

}  // namespace skysift
