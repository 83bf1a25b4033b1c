#pragma once

#include "skysift/io/channel_file.h"

namespace skysift {

struct SkyFile {
  Sky sky;
  std::vector<std::string> wcs_cards;  ///< of the output, if it is an image
  std::vector<Path> files;             ///< every file that it names, and itself
  double bytes = 0;                    ///< that its maps take in memory
};

/// Reads a sky's TOML file, and of its maps those that `field` needs.
SkyFile read_sky(const Path& path, Field field, Reading reading = Reading::kField);

/// The same from settings that were made elsewhere, but a small CAR image stays on the sphere.
SkyFile read_sky(Settings settings, Field field, Reading reading = Reading::kField);

}  // namespace skysift
