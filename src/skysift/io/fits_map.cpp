#include "skysift/io/fits_map.h"

#include "skysift/io/map_source.h"

namespace skysift {

MapFile::MapFile(const Path& path) {
  auto fits = std::make_unique<Fits>(path, Fits::Mode::kRead);
  int type = IMAGE_HDU;
  for (int hdu = 1; type == IMAGE_HDU; ++hdu) {
    if (fits->attempt(fits_movabs_hdu, hdu, &type) != 0) {
      refuse("{}: it holds no image and no HEALPix table; is the file cut?", path.string());
    }
    int axes = 0;
    if (type == IMAGE_HDU) fits->call(fits_get_img_dim, &axes);
    if (axes >= 2) {
      source_ = open_image(std::move(fits));
      return;
    }
  }
  source_ = open_healpix_table(std::move(fits));
}

MapFile::~MapFile() = default;

const GridPtr& MapFile::grid() const { return source_->grid; }
Frame MapFile::frame() const { return source_->frame; }
const std::vector<std::string>& MapFile::names() const { return source_->names; }
const std::vector<std::string>& MapFile::wcs_cards() const { return source_->wcs_cards; }
std::optional<std::array<double, 2>> MapFile::corner() const { return source_->corner; }

std::string MapFile::unit(int index) const {
  const std::string unit = trim(source_->units.at(index));
  return lower(unit) == "unknown" ? "" : unit;
}

bool MapFile::iau() const {
  return lower(trim(source_->fits->card("POLCCONV"))) == "iau" ||
         lower(trim(source_->fits->card("POLCONV"))) == "iau";
}

Map MapFile::read(int index) const {
  if (index < 0 || index >= count(names())) {
    refuse("{}: there is no map {}; it holds {}, counted from 0", source_->fits->path().string(),
           index, names().size());
  }
  Map map = source_->read(index);
  for (float& value : map) value = std::abs(value) < 0.99F * -kUnseen ? value : kNoData;
  return map;
}

Layer read_layer(const Path& path, int index, float missing) {
  const MapFile file(path);
  Map map = file.read(index);
  array(map) = array(map).isNaN().select(missing, array(map));
  return {file.grid(), file.frame(), Pixels(std::move(map))};
}

}  // namespace skysift
