#include <healpix_cxx/healpix_base.h>

#include "skysift/core/memory.h"
#include "skysift/core/parallel.h"
#include "skysift/grid/blank.h"
#include "skysift/grid/sphere.h"
#include "skysift/io/map_source.h"

namespace skysift {
namespace {

Frame frame_of(const std::string& coordsys) {
  const std::string name = lower(trim(coordsys));
  if (name.starts_with('g')) return Frame::kGalactic;
  if (name.starts_with('c') || name == "q" || name.starts_with("eq") || name == "icrs")
    return Frame::kEquatorial;
  return name == "e" || name.starts_with("ecl") ? Frame::kEcliptic : Frame::kUnknown;
}

class HealpixTable : public MapSource {
 public:
  HealpixTable(std::shared_ptr<const Fits> file, int hdu) : MapSource(std::move(file), hdu) {
    int columns = 0;
    fits->call(fits_get_num_cols, &columns);
    fits->call(fits_get_num_rowsll, &rows_);
    const std::string scheme = lower(trim(fits->card("INDXSCHM")));
    const bool partial =
        scheme.empty() ? lower(fits->card("OBJECT")) == "partial" : scheme == "explicit";
    first_column_ = partial ? 2 : 1;
    for (int column = first_column_; column <= columns; ++column) {
      names.push_back(fits->card(std::format("TTYPE{}", column)));
      units.push_back(fits->card(std::format("TUNIT{}", column)));
      if (units.back().empty()) units.back() = fits->card("BUNIT");
    }
    placement.frame = frame_of(card("COORDSYS"));
    within(fits->path().string(), [&] { read_layout(partial); });
    column_values<float>(columns, length(columns), 1);  // a cut file fails here, cheaply
    placement.grid = partial ? read_indices() : healpix_grid(nside_);
  }

  Map read(int index) const override {
    const int column = first_column_ + index;
    const Index expected = places_.empty() ? placement.grid->size() : std::ssize(places_);
    if (length(column) != expected) {
      refuse("{}: column {} has {} values, but nside {} needs {}", fits->path().string(),
             names[index], length(column), nside_, expected);
    }
    Map values = column_values<float>(column, 1, expected);
    if (const auto bad = to_number(trim(fits->card("BAD_DATA"))))
      std::ranges::replace(values, static_cast<float>(*bad), kNoData);
    if (places_.empty() && !nested_) return values;
    Map map(placement.grid->size(), kNoData);
    const Healpix_Base2 base(nside_, RING, SET_NSIDE);
    parallel_blocks(expected, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        map[places_.empty() ? base.nest2ring(i) : places_[i]] = values[i];
    });
    return map;
  }

 private:
  void read_layout(bool partial) {
    if (std::ranges::count(names, "imag", lower) > 0)
      refuse("it holds a_lm, not a map; use healpy.alm2map");
    const std::string ordering = lower(fits->card("ORDERING"));
    nested_ = ordering.starts_with("nest");
    if (names.empty() || rows_ < 1) refuse("its table holds no map");
    if (ordering.empty()) refuse("its table has no ORDERING, so it is not a HEALPix map");
    if (!nested_ && ordering != "ring") {
      refuse("ORDERING is '{}'; a HEALPix map needs RING or NESTED there", ordering);
    }
    const double from_length = std::sqrt(static_cast<double>(length(1)) / 12);
    const double nside = to_number(trim(fits->card("NSIDE"))).value_or(partial ? 0 : from_length);
    if (!(nside >= 1 && nside <= 8192) || nside != std::round(nside))
      refuse("NSIDE is {:g}; expected a whole number from 1 to 8192", nside);
    nside_ = static_cast<int>(nside);
    if (nested_ && !std::has_single_bit(static_cast<unsigned>(nside_)))
      refuse("a NESTED map cannot have NSIDE {}", nside_);
    if (!partial && nside != from_length)
      refuse("NSIDE is {}, but the map has {} pixels", nside_, length(1));
  }

  /// A partial map's grid is the smallest box around its pixels, not the whole sphere.
  GridPtr read_indices() {
    static_assert(sizeof(LONGLONG) == sizeof(int64_t));
    places_ = column_values<int64_t>(1, 1, length(1));
    const Healpix_Base2 base(nside_, RING, SET_NSIDE);
    for (int64_t& pixel : places_) {
      if (pixel < 0 || pixel >= base.Npix())
        refuse("{}: pixel {} does not exist at nside {}", fits->path().string(), pixel, nside_);
      if (nested_) pixel = base.nest2ring(pixel);
    }
    const GridPtr box = healpix_grid(nside_, healpix_box(nside_, places_));
    std::vector<bool> listed(box->size());
    for (int64_t& pixel : places_) {
      const pointing place = base.pix2ang(pixel);
      const Index in_box = box->nearest({place.theta, place.phi});
      if (listed[in_box]) {
        refuse("{}: pixel {} is listed twice", fits->path().string(),
               nested_ ? base.ring2nest(pixel) : pixel);
      }
      listed[in_box] = true;
      pixel = in_box;
    }
    return box;
  }

  Index length(int column) const {
    int type = 0;
    LONGLONG repeat = 0;
    fits->call(fits_get_coltypell, column, &type, &repeat, nullptr);
    return static_cast<Index>(
        std::min(1e15, static_cast<double>(rows_) * static_cast<double>(repeat)));
  }

  /// `size` values of a column from its `first`, counted from 1 across the rows.
  template <class T>
  std::vector<T> column_values(int column, Index first, Index size) const {
    require_memory(static_cast<double>(size) * sizeof(T), fits->path().string());
    const Index repeat = std::max<Index>(1, length(column) / rows_);
    int type = 0;
    fits->call(fits_get_coltypell, column, &type, nullptr, nullptr);
    std::vector<T> values;
    values.reserve(size);
    prefer_huge_pages(values.data(), size * sizeof(T));
    values.resize(size);
    // Only integer columns have a null value (TNULL) to look for.
    T null = std::numeric_limits<T>::quiet_NaN();
    int any_null = 0;
    fits->read(fits_read_col, std::is_integral_v<T> ? TLONGLONG : TFLOAT, column,
               (first - 1) / repeat + 1, (first - 1) % repeat + 1, size,
               type == TFLOAT || type == TDOUBLE ? nullptr : &null, values.data(), &any_null);
    return values;
  }

  LONGLONG rows_ = 0;
  int first_column_ = 1;
  int nside_ = 0;
  bool nested_ = false;
  std::vector<int64_t> places_;  // of a partial map's values in the grid
};

}  // namespace

std::unique_ptr<MapSource> open_healpix_table(std::shared_ptr<const Fits> fits, int hdu) {
  return std::make_unique<HealpixTable>(std::move(fits), hdu);
}

}  // namespace skysift
