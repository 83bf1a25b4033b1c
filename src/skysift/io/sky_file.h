#pragma once

#include "skysift/io/settings.h"
#include "skysift/sky/sky.h"

namespace skysift {

struct SkyFile {
  Sky sky;
  std::vector<std::string> wcs_cards;  ///< of the output, if it is an image
  std::vector<Path> files;             ///< every file that it names, and itself
};

/// Reads a sky's TOML file, and of its maps those that `field` needs.
/// With `maps` false it reads headers only, which is enough to list the files.
SkyFile read_sky(const Path& path, Field field, bool maps = true);

/// The same from settings that were read or made already.
SkyFile read_sky(Settings settings, Field field, bool maps = true);

/// From the keys `freq_ghz` and `bandpass`, of which one or both must be there.
Bandpass read_bandpass(Settings& settings);

/// From the key `beam_arcmin` or `beam`, if one is there.
std::optional<Beam> read_beam(Settings& settings);

}  // namespace skysift
