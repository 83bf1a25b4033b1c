#include <wcslib/wcs.h>
#include <wcslib/wcshdr.h>

#include <regex>

#include "skysift/core/memory.h"
#include "skysift/grid/flat.h"
#include "skysift/grid/sphere.h"
#include "skysift/io/map_source.h"

namespace skysift {
namespace {

constexpr double kDegree = kPi / 180;

/// The first two axes of a header's WCS.
class Wcs {
 public:
  explicit Wcs(const std::vector<std::string>& cards) {
    std::string header = std::format("{:80}", "NAXIS   =                    2");
    for (const std::string& card : cards) header += std::format("{:80}", card);
    int rejected = 0;
    if (wcspih(header.data(), count(cards) + 1, WCSHDR_all, 0, &rejected, &found_, &all_) != 0 ||
        found_ < 1 || wcsset(all_) != 0 || all_->lng != 0 || all_->lat != 1) {
      wcsvfree(&found_, &all_);
      refuse("the image needs a valid WCS, with longitude and latitude as its first two axes");
    }
  }
  Wcs(const Wcs&) = delete;
  Wcs& operator=(const Wcs&) = delete;
  ~Wcs() { wcsvfree(&found_, &all_); }

  const wcsprm* operator->() const { return all_; }

  /// Degrees along world axis i for a step along pixel axis j.
  double step(int i, int j) const { return all_->cdelt[i] * all_->pc[2 * i + j]; }

  /// Longitude and latitude in degrees; none where the pixel is off the sky.
  std::optional<std::array<double, 2>> world(double column, double row) const {
    const std::array pixel = {column + 1, row + 1};
    std::array<double, 2> plane{};
    std::array<double, 2> result{};
    double phi = 0;
    double theta = 0;
    int status = 0;
    if (wcsp2s(all_, 1, 2, pixel.data(), plane.data(), &phi, &theta, result.data(), &status) != 0)
      return std::nullopt;
    return result;
  }

 private:
  wcsprm* all_ = nullptr;
  int found_ = 0;
};

class Image : public MapSource {
 public:
  explicit Image(std::unique_ptr<Fits> file) : MapSource(std::move(file)) {
    std::array<LONGLONG, 4> shape = {1, 1, 1, 1};
    int axes = 0;
    fits->call(fits_get_img_paramll, 4, nullptr, &axes, shape.data());
    const std::string name = fits->path().string();
    if (axes > 4 || std::ranges::max(shape) > 200000 || std::ranges::min(shape) < 1 ||
        shape[2] * shape[3] > 1000) {
      refuse("{}: an image may have up to 4 axes, 200000 pixels a side and 1000 planes", name);
    }
    float last = 0;  // a cut file fails here, before memory is spent
    fits->call(fits_read_img, TFLOAT, shape[0] * shape[1] * shape[2] * shape[3], 1, nullptr, &last,
               nullptr);
    names.resize(shape[2] * shape[3]);
    units.assign(names.size(), fits->card("BUNIT"));
    read_cards();
    within(name, [&] { read_geometry(static_cast<int>(shape[1]), static_cast<int>(shape[0])); });
  }

  Map read(int index) const override {
    require_memory(static_cast<double>(grid->size()) * sizeof(float), fits->path().string());
    Map map(grid->size());
    float null = kNoData;
    int any_null = 0;
    fits->call(fits_read_img, TFLOAT, 1 + index * grid->size(), grid->size(), &null, map.data(),
               &any_null);
    return map;
  }

 private:
  void read_cards() {
    static const std::regex kPlacesImage(
        "^(C(TYPE|RVAL|RPIX|DELT|UNIT|ROTA)[12]|(PC|CD)[12]_[12]|PV[12]_[0-9]+|L(ON|AT)POLE|"
        "RADESYS|EQUINOX) *=");
    int cards = 0;
    fits->call(fits_get_hdrspace, &cards, nullptr);
    for (int i = 1; i <= cards; ++i) {
      std::array<char, FLEN_CARD> card{};
      fits->call(fits_read_record, i, card.data());
      if (std::regex_search(card.data(), kPlacesImage)) wcs_cards.emplace_back(card.data());
    }
  }

  void read_geometry(int rows, int columns) {
    const Wcs wcs(wcs_cards);
    const std::string longitude = wcs->lngtyp;
    frame = longitude == "GLON"   ? Frame::kGalactic
            : longitude == "RA"   ? Frame::kEquatorial
            : longitude == "ELON" ? Frame::kEcliptic
                                  : Frame::kUnknown;
    corner = wcs.world(0, 0);
    const double dx = std::hypot(wcs.step(0, 0), wcs.step(1, 0)) * kDegree;
    const double dy = std::hypot(wcs.step(0, 1), wcs.step(1, 1)) * kDegree;
    const double period = 2 * kPi / dx;
    if (std::string(wcs->cel.prj.code) == "CAR" && wcs->crval[1] == 0 && wcs.step(0, 1) == 0 &&
        wcs.step(1, 0) == 0 && std::abs(period - std::round(period)) < 0.01 &&
        std::max(period, 2 * kPi / dy) < 1e5) {
      const Point first{(90 - (1 - wcs->crpix[1]) * wcs.step(1, 1)) * kDegree,
                        (wcs->crval[0] + (1 - wcs->crpix[0]) * wcs.step(0, 0)) * kDegree};
      grid = car_grid(rows, columns, first, {-wcs.step(1, 1) * kDegree, wcs.step(0, 0) * kDegree});
      corner = {std::fmod(first.x / kDegree + 360, 360), 90 - first.y / kDegree};
      return;
    }
    // The pixels' true size at the centre, which a cylindrical projection stretches.
    const Rings sphere({{0, 0, 1, 1, 1, 1}}, true);
    const auto separation = [&](double across, double down) {
      const auto a = wcs.world((columns - across) / 2, (rows - down) / 2);
      const auto b = wcs.world((columns + across) / 2, (rows + down) / 2);
      if (!a || !b) refuse("the centre of the image is off the sky");
      const auto point = [](const auto& place) {
        return Point{(90 - place[1]) * kDegree, place[0] * kDegree};
      };
      return sphere.distance(point(*a), point(*b));
    };
    const bool as_seen = wcs.step(0, 0) * wcs.step(1, 1) < wcs.step(0, 1) * wcs.step(1, 0);
    grid = std::make_shared<FlatGrid>(rows, columns, separation(0, 1), separation(1, 0),
                                      as_seen ? StokesAxes::kSky : StokesAxes::kMirroredSky);
  }
};

}  // namespace

std::unique_ptr<MapSource> open_image(std::unique_ptr<Fits> fits) {
  return std::make_unique<Image>(std::move(fits));
}

}  // namespace skysift
