#include "skysift/io/curve_file.h"

#include <regex>

#include "skysift/core/quadrature.h"
#include "skysift/io/surveys.h"
#include "skysift/io/table.h"

namespace skysift {
namespace {

constexpr double kLightMmGhz = 299.792458;

bool mentions(const std::string& text, const char* pattern) {
  return std::regex_search(lower(text), std::regex(pattern));
}

/// The keys that name one curve: `key`, `key_table` and `key_column`.
struct CurveFile {
  CurveFile(Settings& settings, std::string name)
      : key(std::move(name)),
        path(settings.get<Path>(key)),
        table(settings.get<std::string>(key + "_table")),
        column(settings.get<std::string>(key + "_column")) {
    if (!path && (table || column))
      refuse("{0}: {1}_table and {1}_column need {1} = \"FILE\"", settings.where(), key);
  }

  std::string key;
  std::optional<Path> path;
  std::optional<std::string> table;
  std::optional<std::string> column;
};

/// The table that is named, or else the only one for this kind of curve, frequency and field.
Table open_table(const CurveFile& file, int at_least, double ghz, Field field) {
  std::vector<std::string> names = table_names(*file.path);
  if (names.empty() && !file.table) return read_text_table(*file.path, at_least);
  const auto narrow = [&](const auto& wanted) {
    if (std::ranges::any_of(names, wanted)) std::erase_if(names, std::not_fn(wanted));
  };
  if (file.table) {
    const auto found = std::ranges::find(names, lower(trim(*file.table)), lower);
    if (found != names.end()) return read_named_table(*file.path, *found);
    refuse("{}: it has no table {}, but has: {}", file.path->string(), *file.table, join(names));
  }
  narrow([&](const std::string& name) { return lower(name).find(file.key) != std::string::npos; });
  narrow(
      [&](const std::string& name) { return lower(name) == (field == Field::kT ? "tt" : "ee"); });
  narrow([&](const std::string& name) {  // the band's average, in Planck's instrument model
    static const std::regex kBand(R"((?:bandpass_f?|beamwf_)(\d{3})(?:x\1)?)", std::regex::icase);
    std::smatch band;
    return std::regex_match(name, band, kBand) && std::abs(std::stod(band[1]) - ghz) < 0.1 * ghz;
  });
  if (mentions(names[0], file.key == "bandpass" ? "^beamwf_" : "^bandpass_"))
    refuse("{}: it has no table of a {}, but has {}", file.path->string(), file.key, names[0]);
  if (names.size() > 1) {
    refuse("{}: choose one of its tables with {}_table: {}", file.path->string(), file.key,
           join(names));
  }
  return read_named_table(*file.path, names[0]);
}

/// Whether values rise or fall, but for a few rows out of order.
bool is_ordered(const std::vector<double>& values) {
  if (values.size() < 2) return !values.empty();
  const auto all = Eigen::ArrayXd::Map(values.data(), count(values));
  const Eigen::ArrayXd steps = all.tail(all.size() - 1) - all.head(all.size() - 1);
  return 10 * std::min((steps > 0).count(), (steps < 0).count()) <= steps.size();
}

using TableColumn = Table::Column;

/// The first column of numbers but `other` that passes a test; null if there is none.
template <class Test>
const TableColumn* first_column(const Table& table, const TableColumn* other, Test test) {
  const auto found = std::ranges::find_if(table.columns, [&](const TableColumn& column) {
    return &column != other && !column.values.empty() && test(column);
  });
  return found == table.columns.end() ? nullptr : &*found;
}

/// The column whose title says that the curve runs along it. A comment can look like titles by
/// chance, so the values must be in order too.
const TableColumn* titled_axis(const Table& table, const char* title) {
  return first_column(table, nullptr, [&](const TableColumn& column) {
    return mentions(column.title, title) && is_ordered(column.values);
  });
}

const TableColumn* first_numbers(const Table& table) {
  const auto* column = first_column(table, nullptr, [](const TableColumn&) { return true; });
  if (column == nullptr) refuse("the table holds no numbers");
  return column;
}

/// Whether a column looks like another band's curve: as high as `curve`, but of another shape.
bool is_rival(const std::vector<double>& other, const std::vector<double>& curve) {
  if (other.size() != curve.size()) return false;
  const auto ours = Eigen::ArrayXd::Map(curve.data(), count(curve));
  const auto theirs = Eigen::ArrayXd::Map(other.data(), count(other));
  const double ratio = theirs.maxCoeff() / ours.maxCoeff();
  return ratio > 0.5 && ratio < 2 &&
         (theirs / ratio - ours).abs().maxCoeff() > 0.01 * ours.maxCoeff();
}

/// The curve's values: the column that is named, or the first that has the earliest of `titles`.
const TableColumn* curve_column(const Table& table, const CurveFile& file, const TableColumn* axis,
                                const std::vector<const char*>& titles) {
  const TableColumn* found = nullptr;
  if (file.column) {
    found = first_column(table, axis, [&](const TableColumn& column) {
      const std::string wanted = lower(trim(*file.column));
      return std::to_string(&column - table.columns.data()) == wanted ||
             std::ranges::count(split(column.title, " [("), wanted) > 0;
    });
    if (found == nullptr) refuse("it has no column {} of values, counted from 0", *file.column);
  }
  for (size_t i = 0; i <= titles.size() && found == nullptr; ++i) {
    const auto suits = [&](const TableColumn& column) {
      return !mentions(column.title, "err|unc|sigma|std|flag|index|unnamed") &&
             (i == titles.size() || mentions(column.title, titles[i]));
    };
    found = first_column(table, axis, suits);
    const auto rivals = [&](const TableColumn& column) {
      return suits(column) && is_rival(column.values, found->values);
    };
    if (found != nullptr && first_column(table, axis, rivals) != nullptr)
      refuse("several columns could be the {0}; choose one with {0}_column, counted from 0",
             file.key);
  }
  if (found == nullptr) refuse("choose the column of values with {}_column", file.key);
  const auto finite = [](double value) { return std::isfinite(value); };
  if (!std::ranges::all_of(found->values, finite) ||
      (axis != nullptr && (axis->values.size() != found->values.size() ||
                           !std::ranges::all_of(axis->values, finite)))) {
    refuse("some values of the column '{}' are missing", found->title);
  }
  return found;
}

/// A unit of frequency or wavelength: GHz = factor * value^power.
struct SpectralUnit {
  const char* spelling;
  const char* hint;  ///< a word that makes the unit likely
  double factor;
  int power = 1;
};

constexpr std::array<SpectralUnit, 7> kSpectralUnits = {{
    {"(^|[^a-z0-9])ghz", "^", 1},
    {R"(cm[ ^*({]*-1|/ ?cm|(^|[^a-z])icm)", "wave ?num", kLightMmGhz / 10},
    {"(^|[^a-z0-9])thz", "thz", 1e3},
    {"(^|[^a-z0-9])mhz", "(?!)", 1e-3},
    {"(^|[^a-z0-9])hz", "(?!)", 1e-9},
    {R"([\[(_]mm\b|(length|lambda) mm\b)", "wavelength|lambda\\b(?!\\.)", kLightMmGhz, -1},
    {R"([\[(_](um|µm|micron)|(length|lambda) (um|µm|micron))", "wavelength", 1e3 * kLightMmGhz, -1},
}};

/// The axis in GHz. Its title need not give the unit: Planck's LFI calls its GHz WAVENUMBER. Where
/// the file leaves several possible, the one that puts the peak near `nominal_ghz` is meant.
std::vector<double> in_ghz(const Table& table, const TableColumn& axis, const TableColumn& band,
                           double nominal_ghz) {
  const auto ghz = [](const SpectralUnit& unit, double value) {
    return value > 0 ? unit.factor * std::pow(value, unit.power) : 0;
  };
  std::vector<SpectralUnit> units;
  std::ranges::copy_if(kSpectralUnits, std::back_inserter(units), [&](const SpectralUnit& unit) {
    return mentions(axis.title, unit.spelling);
  });
  if (units.empty()) {
    const std::string text = axis.title + "\n" + table.notes;
    std::ranges::copy_if(kSpectralUnits, std::back_inserter(units), [&](const SpectralUnit& unit) {
      return mentions(text, unit.hint) || (unit.factor > 1 && mentions(text, unit.spelling));
    });
  }
  if (units.size() > 1 && nominal_ghz <= 0)
    refuse("the unit of its frequencies is not clear; write freq_ghz = NUMBER to settle it");
  const double peak = axis.values[std::ranges::max_element(band.values) - band.values.begin()];
  const SpectralUnit unit = std::ranges::min(units, {}, [&](const SpectralUnit& one) {
    return std::abs(std::log(ghz(one, peak) / nominal_ghz));
  });
  std::vector<double> result;
  for (const double value : axis.values) result.push_back(ghz(unit, value));
  return result;
}

/// The weighting that a table's own header gives, if it does.
std::optional<Weighting> weighting_in(const Table& table) {
  static const std::regex kLine(R"(bandpass_weighting *[=:] *"?(\w+))");
  if (std::smatch line; std::regex_search(table.notes, line, kLine))
    return parse<Weighting>(line.str(1));
  // The extensions of Planck's instrument model.
  if (mentions(table.name, R"(^bandpass_0(30|44|70))")) return Weighting::kRayleighJeans;
  if (mentions(table.name, R"(^bandpass_f(100|143|217|353|545|857)$)"))
    return Weighting::kIntensity;
  return std::nullopt;
}

/// ell, and a function of it. A FITS table, or a lone column, may leave out ell and start at 0.
std::array<std::vector<double>, 2> read_window(const CurveFile& file, int at_least, double ghz,
                                               Field field) {
  const Table table = open_table(file, at_least, ghz, field);
  return within(file.path->string(), [&] {
    const TableColumn* axis = titled_axis(table, "(^| )(l|ell|ℓ|multipole)s?( |$)");
    if (axis == nullptr && table.name.empty() && table.columns.size() > 1)
      axis = first_numbers(table);
    const auto crowded = [](const std::vector<double>& ell) {
      return ell.back() > ell.front() && ell.back() - ell.front() < 0.5 * (count(ell) - 1);
    };
    if (axis != nullptr &&
        (crowded(axis->values) || mentions(axis->title, "radius|theta|arcsec"))) {
      refuse("its first column is not of multipoles; healpy.beam2bl turns a profile into B_ell");
    }
    const char* own = field == Field::kT
                          ? R"(^((b_?l?_?)?t|temperature|int_beam|tt_2_tt)( |$))"
                          : R"(^((b_?l?_?)?e|gradient|polari[sz]ation|pol_beam|ee_2_ee)( |$))";
    const TableColumn& column = *curve_column(table, file, axis, {own, R"(^b[_(]?(l|ell)\b|beam)"});
    std::array<std::vector<double>, 2> window = {column.values, column.values};
    std::iota(window[0].begin(), window[0].end(), 0);
    if (axis != nullptr) window[0] = axis->values;
    if (mentions(column.title, R"(_2_|(\^|\*\*)2|²)")) {  // a window of the power spectrum
      for (double& value : window[1]) value = std::sqrt(std::max(value, 0.0));
    }
    return window;
  });
}

}  // namespace

Bandpass read_bandpass(Settings& settings) {
  const auto ghz = settings.get<double>("freq_ghz");
  const CurveFile file(settings, "bandpass");
  const auto stated = settings.get<std::string>("bandpass_weighting");
  const auto instrument = settings.get<std::string>("instrument");
  return within(settings.where(), [&] {
    if (!ghz && !file.path) refuse("write freq_ghz = NUMBER or bandpass = \"FILE\"");
    BandpassOrigin origin;
    if (stated) origin.weighting = parse<Weighting>(*stated);
    if (instrument) origin.survey = parse<Survey>(*instrument);
    if (!file.path) return Bandpass(*ghz);
    origin.file_name = file.path->filename().string();
    const Table table = open_table(file, 2, ghz.value_or(0), Field::kT);
    return within(file.path->string(), [&] {
      const TableColumn* axis = titled_axis(table, R"(freq|wave|(^|[^a-z0-9])(nu|[gmt]?hz)\b)");
      if (axis == nullptr) axis = first_numbers(table);
      if (!is_ordered(axis->values)) refuse("the first column must be GHz, rising or falling");
      const TableColumn& band = *curve_column(table, file, axis, {"trans|resp|weight|band|tau"});
      if (!origin.weighting) origin.weighting = weighting_in(table);
      return weighted_bandpass(in_ghz(table, *axis, band, ghz.value_or(0)), band.values,
                               ghz.value_or(0), origin);
    });
  });
}

std::optional<Beam> read_beam(Settings& settings, Field field, double ghz) {
  const auto fwhm = settings.get<double>("beam_arcmin");
  const CurveFile file(settings, "beam");
  return within(settings.where(), [&]() -> std::optional<Beam> {
    if (fwhm && file.path) refuse("give beam_arcmin or beam, not both");
    if (!file.path) return fwhm ? std::optional(Beam(*fwhm)) : std::nullopt;
    const auto window = read_window(file, 1, ghz, field);
    return within(file.path->string(), [&] { return Beam(window[0], window[1]); });
  });
}

Window read_transfer(Settings& settings, Field field) {
  const CurveFile file(settings, "transfer");
  if (!file.path) return {};
  const auto [ell, kept] = read_window(file, 2, 0, field);
  if (!std::ranges::is_sorted(ell) || ell.back() > 1e6 || ell.front() < 0)
    refuse("{}: the first column must be ell, rising, up to 1e6", file.path->string());
  Window transfer(static_cast<size_t>(ell.back()) + 2);
  for (int i = 0; i < count(transfer); ++i) transfer[i] = interpolate(ell, kept, i);
  return transfer;
}

}  // namespace skysift
