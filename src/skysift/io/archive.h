#pragma once

#include "skysift/io/surveys.h"
#include "skysift/io/text_file.h"

namespace skysift {

/// The files that belong to one channel. Only the map is sure to be there.
struct ChannelFiles {
  Path map;
  std::optional<SurveyBand> band;
  double ghz = 0;         ///< 0 if neither the name nor the header tells
  bool smoothed = false;  ///< so that the survey's own beam is not the map's
  Path hits = {};
  std::vector<Path> splits = {};
  std::vector<Path> beams = {};  ///< every table whose name suits the channel
  std::vector<Path> bandpasses = {};
};

/// Downloaded files, sorted by what their names and headers say that they are.
struct Archive {
  std::vector<ChannelFiles> channels;  ///< by rising frequency, with those of none last
  std::vector<Path> masks;
  std::vector<Path> source_masks;
  std::vector<Path> hits;  ///< of no one channel, and so of the whole survey
  std::vector<std::pair<Path, std::string>> left_out;  ///< each with the reason
};

Archive sort_archive(const std::vector<Path>& files);

}  // namespace skysift
