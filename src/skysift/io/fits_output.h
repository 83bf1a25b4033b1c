#pragma once

#include "skysift/io/text_file.h"
#include "skysift/sky/estimate.h"

namespace skysift {

/// Writes one, two (Q, U) or three (T, Q, U) HEALPix maps.
void write_maps(const Path& path, const Grid& grid, Frame frame, const std::vector<MapView>& maps,
                const std::string& unit, const Json& settings);

/// Writes an estimate: HEALPix, or an image if there are `wcs_cards`. Further HDUs hold its extra
/// maps, its beam (BEAM), and the settings with its findings as JSON (SKYSIFT); then its splits,
/// with what follows from them, and its mask.
void write_estimate(const Path& path, const Estimate& estimate,
                    const std::vector<std::string>& wcs_cards, Json settings);

/// Writes an estimate's a_lm as healpy reads them; for Q and U, those of E and then of B.
void write_alm(const Path& path, const Estimate& estimate);

/// The first map of a FITS file, with any mask, beam width and findings that skysift wrote beside
/// it; and the cards that place it, if it is an image.
std::pair<Estimate, std::vector<std::string>> read_estimate(const Path& path);

/// The settings that a FITS output records; null if skysift did not write it.
Json read_fits_settings(const Path& path);

}  // namespace skysift
