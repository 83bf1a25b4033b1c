#pragma once

#include "skysift/analysis/gnilc.h"
#include "skysift/io/text_file.h"

namespace skysift {

struct GnilcJob {
  Path sky;
  Path folder;
  Json options = Json::object();  ///< the keys of GnilcOptions::to_json that the user gave
  Path nuisance;                  ///< a simulated sky; optional
};

void run_gnilc(const GnilcJob& job);

/// Writes `foregroundN.fits` for each map, from N = 1 in the sky's order, and `components.fits`.
/// None appears until all are written, and none may replace one of the `inputs`.
void write_foregrounds(const Path& folder, const Foregrounds& foregrounds,
                       const std::vector<std::string>& wcs_cards, const Json& settings,
                       const std::vector<Path>& inputs);

}  // namespace skysift
