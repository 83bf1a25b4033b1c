#pragma once

#include <string>
#include <vector>

#include "skysift/io/text_file.h"
#include "skysift/sky/estimate.h"

namespace skysift {

class MapSource;

/// A FITS file of maps on one grid: a HEALPix table (RING or NESTED, whole or explicit partial) or
/// an image or cube with a WCS. Maps are read one at a time.
class MapFile {
 public:
  explicit MapFile(const Path& path);
  MapFile(const MapFile&) = delete;
  MapFile& operator=(const MapFile&) = delete;
  ~MapFile();

  /// CAR images as pixell writes them are on the sphere; other images are flat.
  const GridPtr& grid() const;
  Frame frame() const;

  /// The names of a table's columns, less any index; empty names for a cube's planes.
  const std::vector<std::string>& names() const;

  /// A map's unit as the header gives it; empty if it does not.
  std::string unit(int index) const;

  /// Whether POLCCONV says IAU, so that U has the opposite sign to healpy's.
  bool iau() const;

  /// One map, in the grid's order, with NaN for UNSEEN and for pixels that are not listed.
  Map read(int index) const;

  /// The longitude and latitude of an image's first pixel, in degrees, if it has a WCS.
  std::optional<std::array<double, 2>> corner() const;

  /// The header's cards that place an image on the sky; none for HEALPix.
  const std::vector<std::string>& wcs_cards() const;

 private:
  std::unique_ptr<MapSource> source_;
};

/// The first map of a file, as a mask or labels; UNSEEN counts as `missing`.
Layer read_layer(const Path& path, int index = 0, float missing = 0);

}  // namespace skysift
