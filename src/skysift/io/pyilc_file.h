#pragma once

#include "skysift/io/sky_file.h"

namespace skysift {

/// A pyilc configuration in skysift's terms. docs/pyilc.md lists the keys.
struct PyilcFile {
  /// One of a FITS file's maps.
  struct Column {
    Path path;
    int index = 0;
  };

  Path path;
  Json sky;       ///< with the keys of a sky's TOML file
  Json options;   ///< with the keys of IlcOptions::to_json
  int nside = 0;  ///< of the output; 0 for CAR
  std::optional<Column> fit_mask;
  std::optional<Column> data_mask;
  std::vector<std::vector<Path>> subtract;  ///< for each channel
  Json other_sky;  ///< the maps to apply the weights to; null for those they are fitted to

  Path output;
  Path save_weights;
  Path weights;

  std::vector<Path> files;        ///< every file that it names, and itself
  std::vector<std::string> idle;  ///< the keys that it gives, but that have nothing to act on
};

/// Whether a file is named as YAML.
bool is_pyilc(const Path& path);

/// Reads a configuration and its maps' headers. `textbook` follows pyilc's own weights.
PyilcFile read_pyilc(const Path& path, bool textbook);

/// The maps that the weights are fitted to, or with `other` those that they are applied to.
SkyFile read_sky(const PyilcFile& config, bool other);

}  // namespace skysift
