#pragma once

#include "skysift/io/fits.h"
#include "skysift/io/fits_map.h"

namespace skysift {

/// What stands behind a MapFile: one HDU, as a HEALPix table or as an image.
class MapSource {
 public:
  explicit MapSource(std::unique_ptr<Fits> file) : fits(std::move(file)) {}
  MapSource(const MapSource&) = delete;
  MapSource& operator=(const MapSource&) = delete;
  virtual ~MapSource() = default;

  /// One map in the grid's order; UNSEEN is still in it.
  virtual Map read(int index) const = 0;

  std::unique_ptr<Fits> fits;
  GridPtr grid;
  Frame frame = Frame::kUnknown;
  std::vector<std::string> names;
  std::vector<std::string> units;
  std::vector<std::string> wcs_cards;
  std::optional<std::array<double, 2>> corner;
};

std::unique_ptr<MapSource> open_healpix_table(std::unique_ptr<Fits> fits);
std::unique_ptr<MapSource> open_image(std::unique_ptr<Fits> fits);

/// HEALPix's mark for a pixel without data.
inline constexpr float kUnseen = -1.6375e30F;

}  // namespace skysift
