#include "skysift/io/fits_output.h"

#include <healpix_cxx/healpix_base.h>

#include "skysift/core/log.h"
#include "skysift/grid/flat.h"
#include "skysift/grid/sphere.h"
#include "skysift/io/fits.h"
#include "skysift/io/fits_map.h"
#include "skysift/io/output.h"
#include "skysift/io/unseen.h"
#include "skysift/sky/gather.h"

namespace skysift {
namespace {

struct Column {
  std::string name;
  std::string format;
  std::string unit;
};

void add_table(const Fits& fits, const std::string& name, std::vector<Column> columns) {
  std::array<std::vector<char*>, 3> texts;
  for (Column& column : columns) {
    texts[0].push_back(column.name.data());
    texts[1].push_back(column.format.data());
    texts[2].push_back(column.unit.data());
  }
  fits.call(fits_create_tbl, BINARY_TBL, 0, count(columns), texts[0].data(), texts[1].data(),
            texts[2].data(), name.c_str());
}

template <class T>
void put_column(const Fits& fits, int column, int type, std::vector<T> values) {
  fits.call(fits_write_col, type, column, 1, 1, std::ssize(values), values.data());
}

void put_card(const Fits& fits, const char* key, const std::string& value) {
  fits.call(fits_write_key_str, key, value.c_str(), nullptr);
}

void add_healpix(const Fits& fits, const std::string& name, const Estimate& like,
                 const std::vector<MapView>& maps, const std::string& unit) {
  const auto& grid = dynamic_cast<const SphereGrid&>(*like.grid);
  const bool partial = !grid.whole();
  std::vector<Column> columns;
  if (partial) columns.push_back({"PIXEL", "K", ""});
  const std::array<std::string, 3> stokes = {"I_STOKES", "Q_STOKES", "U_STOKES"};
  for (size_t i = 0; i < maps.size(); ++i) {
    // Wide rows let CFITSIO write and read in large blocks.
    columns.push_back({maps.size() == 1 ? name : stokes.at(i + 3 - maps.size()),
                       !partial && grid.size() % 1024 == 0 ? "1024E" : "E", unit});
  }
  add_table(fits, name, columns);
  put_card(fits, "PIXTYPE", "HEALPIX");
  put_card(fits, "ORDERING", "RING");
  fits.call(fits_write_key_lng, "NSIDE", grid.nside(), nullptr);
  put_card(fits, "INDXSCHM", partial ? "EXPLICIT" : "IMPLICIT");
  put_card(fits, "OBJECT", partial ? "PARTIAL" : "FULLSKY");
  fits.call(fits_write_key_flt, "BAD_DATA", kUnseen, 4, nullptr);
  if (like.frame != Frame::kUnknown)
    put_card(fits, "COORDSYS", std::string(1, "?GCE"[static_cast<int>(like.frame)]));
  std::vector<Index> kept;
  if (partial) {
    const Healpix_Base2 base(grid.nside(), RING, SET_NSIDE);
    const MapView answered = like.maps.empty() ? maps[0] : like.maps[0];
    std::vector<LONGLONG> pixels;
    for (Index i = 0; i < grid.size(); ++i) {
      if (std::isnan(answered[i])) continue;
      kept.push_back(i);
      const Point point = grid.point(i);
      pixels.push_back(base.ang2pix(pointing(point.y, point.x)));
    }
    put_column(fits, 1, TLONGLONG, std::move(pixels));
  }
  for (int i = 0; i < count(maps); ++i) {
    Map values(partial ? kept.size() : maps[i].size());
    if (partial) {
      array(values) = array(maps[i])(kept);
    } else {
      array(values) = array(maps[i]).isNaN().select(kUnseen, array(maps[i]));
    }
    put_column(fits, i + (partial ? 2 : 1), TFLOAT, std::move(values));
  }
}

void add_image(const Fits& fits, const std::string& name, const Estimate& like,
               const std::vector<MapView>& maps, const std::string& unit,
               const std::vector<std::string>& wcs_cards) {
  const auto& rings = like.grid->rings();
  std::array<LONGLONG, 3> shape = {rings[0].count, count(rings), count(maps)};
  fits.call(fits_create_imgll, FLOAT_IMG, maps.size() == 1 ? 2 : 3, shape.data());
  put_card(fits, "EXTNAME", name);
  put_card(fits, "BUNIT", unit);
  for (const std::string& card : wcs_cards) fits.call(fits_write_record, card.c_str());
  for (int i = 0; i < count(maps); ++i) {
    Map values(maps[i].begin(), maps[i].end());  // CFITSIO swaps bytes in place
    fits.call(fits_write_img, TFLOAT, 1 + i * like.grid->size(), like.grid->size(), values.data());
  }
}

/// What spectra need to know of the pixels, and cannot tell from a WCS.
void describe_pixels(const Fits& fits, const Estimate& estimate) {
  fits.call(fits_write_key_log, "PIXWIN", static_cast<int>(estimate.has_pixel_window),
            "the map has its pixels' window");
  const auto* flat = dynamic_cast<const FlatGrid*>(estimate.grid.get());
  if (flat == nullptr) return;
  const Ring& row = flat->rings()[0];
  fits.call(fits_write_key_dbl, "FLATDX", row.dx / kArcmin, -12, "[arcmin] as a flat sky");
  fits.call(fits_write_key_dbl, "FLATDY", row.area / row.dx / kArcmin, -12, "[arcmin]");
  put_card(fits, "FLATAXES",
           std::array{"ARRAY", "SKY", "MIRRORED"}.at(static_cast<int>(flat->axes())));
}

void add_settings(const Fits& fits, const Json& settings) {
  const std::string text = to_text(settings);
  add_table(fits, "SKYSIFT", {{"JSON", "B", ""}});
  put_column(fits, 1, TBYTE, std::vector<unsigned char>(text.begin(), text.end()));
}

}  // namespace

void write_maps(const Path& path, const Grid& grid, Frame frame, const std::vector<MapView>& maps,
                const std::string& unit, const Json& settings) {
  PendingFile pending(path);
  Fits fits(pending.path(), Fits::Mode::kCreate);
  Estimate like;
  like.grid = grid.shared_from_this();
  like.frame = frame;
  add_healpix(fits, "MAP", like, maps, unit);
  if (maps.size() > 1) put_card(fits, "POLCCONV", "COSMO");
  add_settings(fits, settings);
  fits.close();
  pending.commit();
}

void write_estimate(const Path& path, const Estimate& estimate,
                    const std::vector<std::string>& wcs_cards, Json settings) {
  PendingFile pending(path);
  Fits fits(pending.path(), Fits::Mode::kCreate);
  const auto add = [&](const std::string& name, const std::vector<MapView>& maps,
                       const std::string& unit) {
    if (maps.empty()) return;
    wcs_cards.empty() ? add_healpix(fits, name, estimate, maps, unit)
                      : add_image(fits, name, estimate, maps, unit, wcs_cards);
    if (estimate.field != Field::kT) put_card(fits, "POLCCONV", "COSMO");
    if (estimate.field == Field::kQU && !estimate.grid->curved())
      fits.call(fits_write_key_log, "FLATPOL", 1, "Q and U refer to the image's axes");
  };
  add("MAP", views(estimate.maps), estimate.unit);
  put_card(fits, "CREATOR", "skysift " + version());
  put_card(fits, "FIELD", name_of(estimate.field));
  describe_pixels(fits, estimate);
  fits.call(fits_write_key_dbl, "BEAMFWHM", estimate.beam_arcmin, -9,
            "[arcmin] the BEAM table is exact");
  for (const auto& [name, map] : estimate.extras) {
    std::string upper = name;
    for (char& c : upper) c = static_cast<char>(std::toupper(c));
    add(upper, {map}, estimate.unit);
  }
  add_table(fits, "BEAM", {{"B_ELL", "D", ""}});
  put_column(fits, 1, TDOUBLE, estimate.beam);
  settings["findings"] = estimate.findings;
  add_settings(fits, settings);
  for (int k = 0; k < count(estimate.splits); ++k)
    add(std::format("SPLIT{}", k), views(estimate.splits[k]), estimate.unit);
  add("NOISE", views(estimate.noise), estimate.unit);
  add("VARIANCE", views(estimate.variance), estimate.unit.empty() ? "" : estimate.unit + "^2");
  for (int k = 0; k < count(estimate.residuals); ++k)
    add(std::format("RESIDUAL{}", k), {estimate.residuals[k]}, estimate.unit);
  for (int k = 0; k < count(estimate.cautious); ++k)
    add(std::format("CAUTIOUS{}", k), {estimate.cautious[k]}, estimate.unit);
  if (!estimate.mask.empty()) add("MASK", {estimate.mask}, "");
  if (!estimate.brightness.empty()) add("BRIGHTNESS", {estimate.brightness}, estimate.unit + "^2");
  fits.close();
  pending.commit();
}

void write_alm(const Path& path, const Estimate& estimate) {
  if (!estimate.grid->curved()) refuse("{}: a flat sky has no a_lm", path.string());
  const int lmax = count(estimate.beam) - 1;
  std::vector<Pixels> planes;
  for (Map map : estimate.maps) {
    array(map) = array(map).isNaN().select(0, array(map));
    planes.emplace_back(std::move(map));
  }
  const BasisPtr basis = estimate.grid->basis(lmax);
  PendingFile pending(path);
  Fits fits(pending.path(), Fits::Mode::kCreate);
  for (const Modes& modes :
       analyse_well(*estimate.grid, spin_of(planes.size()), views(planes), *basis)) {
    const Alm alm = to_alm(modes, *basis, all_pass(lmax));
    std::vector<int> index;
    for (int m = 0; m <= lmax; ++m) {
      for (int ell = m; ell <= lmax; ++ell) index.push_back(ell * ell + ell + m + 1);
    }
    const auto values = Eigen::ArrayXcf::Map(alm.data(), std::ssize(alm));
    add_table(
        fits, "ALM",
        {{"index", "J", "l*l+l+m+1"}, {"real", "E", estimate.unit}, {"imag", "E", estimate.unit}});
    put_column(fits, 1, TINT, std::move(index));
    Map part(alm.size());
    array(part) = values.real();
    put_column(fits, 2, TFLOAT, part);
    array(part) = values.imag();
    put_column(fits, 3, TFLOAT, part);
  }
  fits.close();
  pending.commit();
}

std::pair<Estimate, std::vector<std::string>> read_estimate(const Path& path) {
  const MapFile file(path);
  Estimate estimate;
  estimate.grid = file.grid();
  estimate.frame = file.frame();
  estimate.unit = file.unit(0);
  estimate.maps.push_back(file.read(0));
  const Json settings = read_fits_settings(path);
  if (settings.contains("findings")) {
    if (file.leading() == 2) estimate.maps.push_back(file.read(1));
    estimate.findings = settings["findings"];
    estimate.beam_arcmin = to_number(file.card(0, "BEAMFWHM")).value_or(0);
    if (std::ranges::count(file.names(), "MASK") > 0) estimate.mask = file.read(file.find("MASK"));
  }
  return {std::move(estimate), file.placement().cards};
}

Json read_fits_settings(const Path& path) {
  const Fits fits(path, Fits::Mode::kRead);
  std::string name = "SKYSIFT";
  if (fits.attempt(fits_movnam_hdu, BINARY_TBL, name.data(), 0) != 0) return {};
  LONGLONG length = 0;
  fits.call(fits_get_num_rowsll, &length);
  std::string text(std::min(length, 1LL << 26), ' ');
  fits.call(fits_read_col, TBYTE, 1, 1, 1, std::ssize(text), nullptr, text.data(), nullptr);
  const Json settings = Json::parse(text, nullptr, false);
  return settings.is_object() ? settings : Json();
}

}  // namespace skysift
