#pragma once

#include "skysift/io/curve_file.h"
#include "skysift/io/fits_map.h"

namespace skysift {

/// How much of a sky's files to read.
enum class Reading {
  kHeaders,          ///< enough to list the files
  kField,            ///< the maps that the field needs
  kWithTemperature,  ///< and beside Q and U the T map, where there is one
};

inline constexpr int kMaxSplits = 16;

/// Reads one [[channel]] of a sky, but not yet its maps. `file` is the one that it names.
Channel read_channel(Settings& settings, const MapFile& file, Field field);

/// Reads that channel's maps, splits, mask and hits. Threads may each read one channel at once.
void read_maps(Settings& settings, const MapFile& file, Field field, Reading reading,
               Channel& channel);

/// Refuses a channel's mask or hits if they are negative, or leave it no data.
void check_footprint(const Layer& layer);

/// Refuses a channel whose values lie orders of magnitude from what its unit implies.
void check_levels(const Sky& sky, Field field);

}  // namespace skysift
