#include "skysift/io/fits_map.h"

#include <Eigen/LU>

#include "skysift/core/parallel.h"
#include "skysift/io/map_source.h"
#include "skysift/io/unseen.h"

namespace skysift {
namespace {

/// spt3g_software's names for the matrix that weighs T, Q and U.
constexpr std::array kWeightNames = {"TT", "TQ", "TU", "QQ", "QU", "UU"};

/// T, Q or U from the products of those three with their weights; NaN where those are singular.
Map solve_for_stokes(const std::vector<Map>& weights, std::vector<Map> products, int wanted) {
  constexpr double kLeastDeterminant = 1e-6;  // it is 0.25 for a pixel seen at every angle
  parallel_blocks(std::ssize(products[0]), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const auto w = [&](int k) { return static_cast<double>(weights[k][i]) / weights[0][i]; };
      const Eigen::Matrix3d matrix{{1, w(1), w(2)}, {w(1), w(3), w(4)}, {w(2), w(4), w(5)}};
      const Eigen::Vector3d sums(products[0][i], products[1][i], products[2][i]);
      products[wanted][i] =
          weights[0][i] > 0 && matrix.determinant() > kLeastDeterminant
              ? static_cast<float>(matrix.inverse().row(wanted).dot(sums) / weights[0][i])
              : kNoData;
    }
  });
  return std::move(products[wanted]);
}

SKYSIFT_HOT void mark_unseen(Map& map) {
  for (float& value : map) {
    const float below = value < 1e30F ? value : kNoData;  // in two steps, which vectorise
    value = value >= kUnseenBelow ? below : kNoData;
  }
}

}  // namespace

char stokes_of(const std::string& name) {
  for (const std::string& word : split(lower(name), "_- ")) {
    if (word == "q" || word == "u" || word == "v") return word[0];
    if (word == "i" || word == "t" || word == "temperature") return 't';
  }
  return 0;
}

MapFile::MapFile(const Path& path) {
  const auto fits = std::make_shared<const Fits>(path, Fits::Mode::kRead);
  for (int hdu = 1, type = 0; fits->attempt(fits_movabs_hdu, hdu, &type) == 0; ++hdu) {
    int axes = 0;
    if (type == IMAGE_HDU) fits->call(fits_get_img_dim, &axes);
    if (type == IMAGE_HDU && axes < 2) continue;
    const auto open = [&](const Placement* first) {
      return type == IMAGE_HDU ? open_image(fits, hdu, first) : open_healpix_table(fits, hdu);
    };
    if (sources_.empty()) {
      sources_.push_back(open(nullptr));
      continue;
    }
    try {
      auto source = open(&placement());
      require_same_place(placement(), source->placement);
      if (source->placement.grid->rings() == grid()->rings()) sources_.push_back(std::move(source));
    } catch (const InputError&) {
      continue;  // a beam, a catalogue, or a map of other pixels
    }
  }
  if (sources_.empty())
    refuse("{}: it holds no image and no HEALPix table; is the file cut?", path.string());
  for (const auto& source : sources_) {
    std::vector<std::string> own = source->names;
    // HEALPix's files of a cut sky call each extension's map SIGNAL.
    if (sources_.size() > 1 && (own == std::vector<std::string>{""} || own[0] == "SIGNAL")) {
      source->select();
      own[0] = trim(fits->card("EXTNAME"));
    }
    names_.insert(names_.end(), own.begin(), own.end());
  }
}

MapFile::~MapFile() = default;

const Placement& MapFile::placement() const { return sources_[0]->placement; }
int MapFile::leading() const { return count(sources_[0]->names); }

std::string MapFile::contents() const {
  const std::string listed = trim(join(names(), " "));
  return std::format("{} maps{}", names().size(), listed.empty() ? "" : " (" + listed + ")");
}

int MapFile::find(const std::string& word) const {
  const auto named = std::ranges::find(names(), lower(trim(word)), lower);
  const double index = named != names().end() ? static_cast<double>(named - names().begin())
                                              : to_number(trim(word)).value_or(-1);
  if (index < 0 || index >= count(names()) || index != std::round(index))
    refuse("column {} is not among the file's {}, counted from 0", word, contents());
  return static_cast<int>(index);
}

int MapFile::find_stokes(char letter) const {
  const auto found = std::ranges::find(names_, letter, stokes_of);
  return found == names_.end() ? -1 : static_cast<int>(found - names_.begin());
}

std::pair<const MapSource*, int> MapFile::locate(int index) const {
  int own = index;
  for (const auto& source : sources_) {
    if (own >= 0 && own < count(source->names)) return {source.get(), own};
    own -= count(source->names);
  }
  refuse("{}: there is no map {}; it holds {}, counted from 0", sources_[0]->fits->path().string(),
         index, names().size());
}

std::string MapFile::card(int index, const std::string& key) const {
  const std::string own = locate(index).first->card(key);
  return own.empty() ? sources_[0]->card(key) : own;
}

std::string MapFile::unit(int index) const {
  const auto [source, own] = locate(index);
  const std::string unit = trim(source->units[own]);
  if (lower(unit) == "tcmb") return "mK_CMB";  // spt3g_software counts temperatures in mK
  return lower(unit) == "unknown" ? "" : unit;
}

bool MapFile::iau(int index) const {
  const std::string stated = card(index, card(index, "POLCCONV").empty() ? "POLCONV" : "POLCCONV");
  const std::string name = lower(stated);
  if (name.empty()) {  // as pixell and spt3g_software read such files
    return card(index, "CTYPE3") == "STOKES" || card(index, "CTYPE4") == "STOKES" ||
           card(index, "MAPTYPE") == "FLAT";
  }
  if (name != "iau" && name != "cosmo") {
    refuse("{}: POLCCONV is '{}', where IAU or COSMO is expected; in a sky, polcconv overrides it",
           sources_[0]->fits->path().string(), stated);
  }
  return name == "iau";
}

std::optional<bool> MapFile::flag(int index, const std::string& key) const {
  const std::string value = lower(card(index, key));
  if (value.empty()) return std::nullopt;
  return value.starts_with('t') || value == "1";
}

Map MapFile::stored(int index) const {
  const auto [source, own] = locate(index);
  source->select();
  Map map = source->read(own);
  mark_unseen(map);
  return map;
}

Map MapFile::read(int index) const {
  const std::optional<bool> weighted = flag(index, "WEIGHTED");
  const auto has = [&](const std::string& name) { return std::ranges::count(names_, name) > 0; };
  if (!weighted || std::ranges::count(kWeightNames, names_[index]) > 0 ||
      (!*weighted && !has("TT")))
    return stored(index);
  const char stokes = stokes_of(names_[index]);
  const bool polarized = *weighted && (has("QQ") || stokes == 'q' || stokes == 'u');
  const std::array indices = {find_stokes('t'), find_stokes('q'), find_stokes('u')};
  const auto wanted = std::ranges::find(indices, index);
  if (!has("TT") || (polarized && (!std::ranges::all_of(kWeightNames, has) ||
                                   std::ranges::min(indices) < 0 || wanted == indices.end()))) {
    refuse("{}: WEIGHTED is true, so it needs {} to undo that, but it holds {}",
           sources_[0]->fits->path().string(),
           polarized ? "T, Q, U and the weights TT, TQ, TU, QQ, QU and UU" : "the weight TT",
           contents());
  }
  std::vector<Map> weights;
  for (int k = 0; k < (polarized ? 6 : 1); ++k) weights.push_back(stored(find(kWeightNames[k])));
  if (polarized) {
    return solve_for_stokes(weights, {stored(indices[0]), stored(indices[1]), stored(indices[2])},
                            static_cast<int>(wanted - indices.begin()));
  }
  Map map = stored(index);
  if (*weighted) array(map) /= array(weights[0]);
  array(map) = (array(weights[0]) > 0).select(array(map), kNoData);
  return map;
}

Layer MapFile::layer(int index, float missing) const {
  Map map = read(index);
  array(map) = array(map).isNaN().select(missing, array(map));
  return {grid(), frame(), Pixels(std::move(map))};
}

}  // namespace skysift
