#include "skysift/io/pyilc_file.h"

#include "skysift/core/record.h"
#include "skysift/grid/sphere.h"
#include "skysift/io/fits_map.h"
#include "skysift/physics/units.h"
#include "skysift/sky/gather.h"

namespace skysift {
namespace {

using Numbers = std::vector<double>;
using Words = std::vector<std::string>;

bool is_none(const Json& value) {
  return value.is_null() || (value.is_array() && value.empty()) ||
         (value.is_string() && lower(value.get<std::string>()) == "none");
}

/// A Json with one key, so that Settings can convert a list's entry and name it in messages.
template <class T>
T entry_as(const Json& value, const std::string& key, const std::string& where) {
  return Settings(Json{{key, value}}, where, {}).require<T>(key);
}

class Reader {
 public:
  Reader(const Path& path, bool textbook) : keys_(Settings::from_yaml(path)), textbook_(textbook) {
    config_.path = path;
    config_.files = {path};
  }

  PyilcFile read() {
    refuse_unsupported();
    read_resolution();
    read_bands();
    read_channels();
    read_masks();
    read_components();
    read_outputs();
    idle({"resp_tol", "print_timing", "use_numba", "save_as", "override_ILCbiastol_threshold",
          "SED_params", "SED_params_vals", "SED_params_priors", "SED_params_priors_params",
          "maps_xcorr_files", "masks_xcorr_files"});
    keys_.finish();
    return std::move(config_);
  }

 private:
  [[noreturn]] void fail(const std::string& key, const std::string& reason) const {
    refuse("{}: {}: {}", keys_.where(), key, reason);
  }

  /// Whether a key has a value; configurations write None or [] for none.
  bool given(const std::string& key) { return !is_none(keys_.get<Json>(key).value_or(Json())); }

  bool flag(const std::string& key) {
    const std::string word = lower(keys_.get<std::string>(key).value_or(""));
    if (word == "y" || word == "t" || word == "n" || word == "f") return word == "y" || word == "t";
    return keys_.get<bool>(key).value_or(false);
  }

  /// Accepts keys that have no effect here, and lists them so that the user is told.
  void idle(std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (given(key)) config_.idle.emplace_back(key);
    }
  }

  template <class List>
  List list(const std::string& key, int size) {
    const auto values = keys_.require<List>(key);
    if (count(values) != size || (std::is_same_v<List, Json> && !Json(values).is_array())) {
      fail(key, std::format("expected a list of {} entries", size));
    }
    return values;
  }

  /// Which of `names` a key holds.
  std::string choice(const std::string& key, const Words& names) {
    const auto name = keys_.require<std::string>(key);
    if (std::ranges::count(names, name) == 0) fail(key, "expected one of " + join(names));
    return name;
  }

  std::string file(const std::string& key, const std::string& name) {
    within(keys_.where() + ": " + key, [&] { require_file(name); });
    config_.files.emplace_back(name);
    return name;
  }

  void refuse_unsupported() {
    for (const char* key : {"save_scale_ILC_maps", "save_harmonic_covmat", "save_alms",
                            "wavelet_maps_exist", "weights_from_covmat"}) {
      if (flag(key)) fail(key, "skysift keeps no intermediate files; set it to 'no'");
    }
    for (const char* key : {"N_SED_params", "N_maps_xcorr"}) {
      if (keys_.get<int>(key).value_or(0) != 0) fail(key, "only 0 is supported");
    }
    for (const char* key : {"subtract_mean", "subtract_means_before_sums"}) {
      for (const std::string& word : keys_.get<Words>(key).value_or(Words())) {
        if (lower(word) != "false" && lower(word) != "no" && lower(word) != "none") {
          fail(key, "not supported; subtract the means from the maps first");
        }
      }
    }
    if (given("override_N_freqs_to_use")) {
      fail("override_N_freqs_to_use", "not supported; the beams decide which channels a band uses");
    }
    if (keys_.get<double>("wavelet_beam_criterion").value_or(1e-3) != 1e-3) {
      fail("wavelet_beam_criterion", "only 0.001 is supported");
    }
    if (!textbook_) idle({"wavelet_beam_criterion"});
  }

  void read_resolution() {
    const bool car = flag("work_in_CAR");
    if (flag("work_in_healpix") || !car) {
      config_.nside = keys_.require<int>("N_side");
      if (config_.nside < 1) fail("N_side", "expected a positive number");
    } else {
      idle({"N_side"});
    }
    lmax_ = keys_.require<int>("ELLMAX");
    const int taper = keys_.get<int>("taper_width").value_or(200);
    if (lmax_ < 1 || lmax_ > 1000000 || (config_.nside > 0 && lmax_ / 3 >= config_.nside)) {
      fail("ELLMAX", "expected a positive number below 3 N_side");
    }
    if (taper < 0 || lmax_ - taper <= 10) {
      fail("taper_width", std::format("{} does not fit below ELLMAX; the default is 200", taper));
    }
    config_.sky = {{"lmax", lmax_}, {"taper_width", taper}};
  }

  void read_bands() {
    const std::string type = choice(
        "wavelet_type", {"GaussianNeedlets", "CosineNeedlets", "TaperedTopHats", "TopHatHarmonic"});
    const bool harmonic = type == "TopHatHarmonic";
    config_.options = {{"domain", harmonic ? "harmonic" : "needlet"}, {"textbook", textbook_}};
    Json bands;
    if (harmonic) {
      const int size = keys_.require<int>("BinSize");
      if (size < 1 || size > lmax_) fail("BinSize", "expected 1 to ELLMAX");
      scales_ = lmax_ / size;
      // The last bin takes the remainder. An edge past ELLMAX stands for one bin.
      for (int j = 1; j < scales_; ++j) bands["edges"].push_back(j * size);
      if (scales_ == 1) bands["edges"].push_back(lmax_ + 1);
      idle({"N_scales"});
    } else {
      scales_ = keys_.require<int>("N_scales");
      if (scales_ < 2) fail("N_scales", "expected at least 2");
      idle({"BinSize"});
    }
    if (type == "GaussianNeedlets") {
      bands["fwhm_arcmin"] = list<Numbers>("GN_FWHM_arcmin", scales_ - 1);
    } else {
      idle({"GN_FWHM_arcmin"});
    }
    if (type == "CosineNeedlets") {
      auto peaks = list<Numbers>("ellpeaks", scales_ - 1);
      peaks.insert(peaks.begin(), keys_.require<double>("ellmin"));
      bands["peaks"] = peaks;
    } else {
      idle({"ellpeaks", "ellmin"});
    }
    if (type == "TaperedTopHats") {
      bands["edges"] = list<Numbers>("ellboundaries", scales_ - 1);
      bands["widths"] = list<Numbers>("taperwidths", scales_ - 1);
    } else {
      idle({"ellboundaries", "taperwidths"});
    }
    config_.sky["needlets"] = bands;

    if (harmonic || !textbook_) {
      idle({"ILC_bias_tol", "FWHM_pix"});
    } else if (given("FWHM_pix") == given("ILC_bias_tol")) {
      fail("ILC_bias_tol", "give either this or FWHM_pix");
    } else if (given("FWHM_pix")) {
      for (const double radians : list<Numbers>("FWHM_pix", scales_)) {
        config_.options["kernel_arcmin"].push_back(radians / kArcmin);
      }
    } else {
      config_.options["bias_tolerance"] = keys_.require<double>("ILC_bias_tol");
    }
  }

  /// Each channel's table, with its frequency and its beam.
  std::vector<Json> read_instrument(int n) {
    std::vector<Json> tables(n);
    Words bandpasses(n, "delta");
    if (choice("bandpass_type", {"DeltaBandpasses", "ActualBandpasses"}) == "ActualBandpasses") {
      bandpasses = list<Words>("freq_bp_files", n);
    } else {
      idle({"freq_bp_files"});
    }
    if (std::ranges::count(bandpasses, "delta", lower) == 0) idle({"freqs_delta_ghz"});
    const bool gaussian = choice("beam_type", {"Gaussians", "1DBeams"}) == "Gaussians";
    idle({gaussian ? "beam_files" : "beam_FWHM_arcmin"});
    for (int i = 0; i < n; ++i) {
      const bool delta = lower(bandpasses[i]) == "delta";
      const Json value = delta ? list<Json>("freqs_delta_ghz", n)[i] : Json(bandpasses[i]);
      if (is_none(value)) {
        tables[i]["template"] = true;
      } else if (delta) {
        tables[i]["freq_ghz"] = entry_as<double>(value, "freqs_delta_ghz", keys_.where());
      } else {
        tables[i]["bandpass"] = file("freq_bp_files", bandpasses[i]);
      }
      if (gaussian) {
        tables[i]["beam_arcmin"] = list<Numbers>("beam_FWHM_arcmin", n)[i];
      } else {
        tables[i]["beam"] = file("beam_files", list<Words>("beam_files", n)[i]);
      }
      tables[i]["pixel_window"] = !textbook_;  // pyilc leaves pixel windows alone
    }
    if (given("perform_ILC_at_beam")) {
      config_.sky["beam_arcmin"] = keys_.require<double>("perform_ILC_at_beam");
    } else {
      const char* key = gaussian ? "beam_arcmin" : "beam";
      config_.sky[key] = tables.back()[key];
    }
    return tables;
  }

  void read_channels() {
    const int n = keys_.require<int>("N_freqs");
    if (n < 2 || n > kMaxChannels) fail("N_freqs", std::format("expected 2 to {}", kMaxChannels));
    const Numbers dropped = keys_.get<Numbers>("drop_channels").value_or(Numbers());
    if (std::ranges::any_of(dropped,
                            [&](double i) { return i < 0 || i >= n || i != std::round(i); })) {
      fail("drop_channels", "expected channel numbers, counted from 0");
    }
    const bool cross = flag("cross_ILC");
    config_.options["cross_splits"] = cross;
    if (!cross) idle({"freq_map_files_s1", "freq_map_files_s2"});
    const int column = keys_.get<int>("freq_map_field").value_or(0);
    const std::string unit = keys_.get<std::string>("input_units").value_or("K_CMB");
    if (given("maps_to_apply_weights")) config_.other_sky = Json::object();

    const std::vector<Json> tables = read_instrument(n);
    for (int i = 0; i < n; ++i) {
      if (std::ranges::count(dropped, i) > 0) continue;
      const auto own_file = [&](const char* key) { return file(key, list<Words>(key, n)[i]); };
      const auto with_map = [&](const char* key) {
        Json table = tables[i];
        const std::string name = own_file(key);
        const MapFile map(name);
        if (column < 0 || column >= count(map.names())) fail("freq_map_field", "not in " + name);
        table.update({{"file", name}, {"column", column}});
        if (map.unit(column).empty()) table["unit"] = unit;
        return table;
      };
      Json table = with_map("freq_map_files");
      if (cross)
        table["splits"] = Words{own_file("freq_map_files_s1"), own_file("freq_map_files_s2")};
      config_.sky["channel"].push_back(table);
      if (given("maps_to_apply_weights")) {
        config_.other_sky["channel"].push_back(with_map("maps_to_apply_weights"));
      }
      read_subtracted(i, n);
    }
    if (!config_.sky.contains("channel")) fail("drop_channels", "no channel is left");
  }

  void read_subtracted(int channel, int n) {
    auto& paths = config_.subtract.emplace_back();
    if (given("map_to_subtract")) {
      paths.emplace_back(file("map_to_subtract", keys_.require<std::string>("map_to_subtract")));
    }
    const char* key = "maps_to_subtract";
    const Json own = given(key) ? list<Json>(key, n)[channel] : Json();
    if (is_none(own)) return;
    for (const std::string& name : entry_as<Words>(own, key, keys_.where())) {
      paths.emplace_back(file(key, name));
    }
  }

  void read_masks() {
    const auto mask = [&](const char* key) -> std::optional<PyilcFile::Column> {
      if (!given(key)) return std::nullopt;
      const auto words = list<Words>(key, 2);
      return PyilcFile::Column{file(key, words[0]), entry_as<int>(words[1], key, keys_.where())};
    };
    config_.fit_mask = mask("mask_before_covariance_computation");
    config_.data_mask = mask("mask_before_wavelet_computation");
  }

  /// pyilc's components as skysift's spectra, but for rSZ, which is a difference of two.
  std::map<std::string, std::string> read_spectra() {
    Settings sed(Json::object(), keys_.where(), {});
    if (given("param_dict_file")) {
      sed = Settings::from_yaml(
          file("param_dict_file", keys_.require<std::string>("param_dict_file")));
    }
    const auto value = [&](const char* key, double usual) {
      return sed.get<double>(key).value_or(usual);
    };
    const std::string cib = std::format(":beta={},T={},pivot={}", value("beta_CIB", 1.2),
                                        value("Tdust_CIB", 24), value("nu0_CIB_ghz", 353));
    // pyilc's radio index is that of the intensity, and ours that of the brightness temperature.
    const std::string radio = std::format(":beta={},pivot={}", value("beta_radio", -0.5) - 2,
                                          value("nu0_radio_ghz", 150));
    const std::string hot = std::format("y:kT={}", value("kT_e_keV", 5));
    sed.has("beta1_radio");  // of radio2, which is refused where it is asked for
    sed.has("beta2_radio");
    sed.finish();
    return {{"CMB", "cmb"},
            {"kSZ", "cmb"},
            {"tSZ", "y"},
            {"mu", "mu"},
            {"CIB", "cib" + cib},
            {"CIB_dbeta", "cib_dbeta" + cib},
            {"CIB_dT", "cib_dt" + cib},
            {"radio", "radio" + radio},
            {"radio_dbeta", "sync_dbeta" + radio},
            {"rSZ", hot}};
  }

  /// Each channel's response to the relativistic correction alone.
  std::string correction_to_y(const std::string& hot) const {
    std::vector<Bandpass> bandpasses;
    for (const Json& table : config_.sky["channel"]) {
      Settings channel(table, keys_.where(), {});
      if (!channel.has("template")) bandpasses.push_back(read_bandpass(channel));
    }
    Words responses;
    for (const double one :
         to_list(Spectrum(hot).response(bandpasses) - Spectrum("y").response(bandpasses))) {
      responses.push_back(std::format("{}", one));
    }
    return join(responses, ",");
  }

  /// The components to null: one list for every scale, or a list for each.
  std::vector<Words> read_deprojected() {
    const char* key = "ILC_deproj_comps";
    const bool by_scale = keys_.require<Json>("N_deproj").is_array();
    const Numbers sizes = list<Numbers>("N_deproj", by_scale ? scales_ : 1);
    if (std::ranges::count(sizes, 0) == count(sizes)) {
      idle({key});
      return {Words()};
    }
    std::vector<Words> lists(sizes.size());
    for (int j = 0; j < count(sizes); ++j) {
      if (sizes[j] == 0) continue;
      lists[j] = by_scale ? entry_as<Words>(list<Json>(key, scales_)[j], key, keys_.where())
                          : keys_.require<Words>(key);
      if (count(lists[j]) != sizes[j]) fail(key, "its length differs from N_deproj");
    }
    return lists;
  }

  void read_components() {
    const auto spectra = read_spectra();
    const auto spectrum = [&](const char* key, const std::string& name, const Words& beside) {
      if (!spectra.contains(name))
        fail(key, std::format("the component '{}' is not supported", name));
      // Ours differs from pyilc's by a multiple of the CIB's own spectrum.
      if (name == "CIB_dT" && std::ranges::count(beside, "CIB") == 0) {
        fail(key, "CIB_dT is supported only where CIB is deprojected too");
      }
      return name == "rSZ" ? correction_to_y(spectra.at(name)) : spectra.at(name);
    };
    const auto preserved = keys_.require<std::string>("ILC_preserved_comp");
    const std::vector<Words> lists = read_deprojected();
    config_.options["target"] = spectrum("ILC_preserved_comp", preserved, lists[0]);
    for (int j = 0; j < count(lists); ++j) {
      for (const std::string& name : lists[j]) {
        const auto nulls = [&](int scale) { return std::ranges::count(lists[scale], name) > 0; };
        std::string text = spectrum("ILC_deproj_comps", name, lists[j]);
        if (j > 0 && nulls(j - 1)) continue;  // one deprojection covers a run of scales
        int last = j;
        while (last + 1 < count(lists) && nulls(last + 1)) ++last;
        if (last - j + 1 < count(lists)) text += std::format(",bands={}-{}", j, last);
        config_.options["deproject"].push_back(text);
      }
    }
    stem_ = "_component_" + preserved +
            (lists[0].empty() ? "" : "_deproject_" + join(lists[0], "_")) +
            (flag("cross_ILC") ? "_crossILC" : "");
  }

  void read_outputs() {
    const std::string start = keys_.require<std::string>("output_dir") +
                              keys_.get<std::string>("output_prefix").value_or("");
    const std::string suffix = keys_.get<std::string>("output_suffix").value_or("");
    config_.output = start + "needletILCmap" + stem_ + suffix + ".fits";
    const Path weights = start + "_weights" + stem_ +
                         keys_.get<std::string>("output_suffix_weights").value_or(suffix) + ".h5";
    if (flag("save_weights")) config_.save_weights = weights;
    if (flag("weights_exist")) {
      config_.save_weights.clear();
      config_.weights = weights;
    }
  }

  Settings keys_;
  bool textbook_;
  PyilcFile config_;
  int lmax_ = 0;
  int scales_ = 0;
  std::string stem_;  // of the outputs' names
};

/// Changes a channel's map and its splits.
template <class Change>
void change_maps(Channel& channel, Change change) {
  const auto apply = [&](Stokes& maps) {
    Map map(maps.t.values.begin(), maps.t.values.end());
    change(map);
    maps.t = Pixels(std::move(map));
  };
  apply(channel.maps);
  std::ranges::for_each(channel.splits, apply);
}

void subtract(Channel& channel, const Path& path) {
  const std::string unit = MapFile(path).unit(0);
  const double scale =
      channel.is_template
          ? 1
          : to_uk_cmb(unit.empty() ? "K_CMB" : unit, channel.bandpass) / channel.to_uk;
  const Layer layer = read_layer(path, 0, kNoData);
  if (layer.grid->rings() != channel.grid->rings()) {
    refuse("{}: a map to subtract must have the pixels of channel {}", path.string(), channel.name);
  }
  change_maps(channel, [&](Map& map) {
    array(map) -= static_cast<float>(scale) * array(layer.pixels.values);
  });
}

}  // namespace

bool is_pyilc(const Path& path) {
  const std::string extension = lower(path.extension().string());
  return extension == ".yml" || extension == ".yaml";
}

PyilcFile read_pyilc(const Path& path, bool textbook) { return Reader(path, textbook).read(); }

SkyFile read_sky(const PyilcFile& config, bool other) {
  Json table = config.sky;
  if (other) table["channel"] = config.other_sky.at("channel");
  SkyFile file = read_sky(Settings(table, config.path.string(), {}), Field::kT);
  Sky& sky = file.sky;
  const auto* sphere = dynamic_cast<const SphereGrid*>(sky.finest().grid.get());
  if ((sphere == nullptr ? 0 : sphere->nside()) != config.nside) {
    refuse("{}: N_side, work_in_healpix and work_in_CAR must describe the finest map ({})",
           config.path.string(), sky.finest().grid->describe());
  }
  for (size_t i = 0; i < sky.channels.size() && !other; ++i) {
    for (const Path& path : config.subtract[i]) subtract(sky.channels[i], path);
  }
  if (config.fit_mask) sky.mask = read_layer(config.fit_mask->path, config.fit_mask->index);
  if (!config.data_mask) return file;
  const Layer mask = read_layer(config.data_mask->path, config.data_mask->index);
  for (Channel& channel : sky.channels) {
    const Map keep = place(mask, *channel.grid, channel.frame, 0, true);
    change_maps(channel,
                [&](Map& map) { array(map) = (array(keep) > 0).select(array(map), kNoData); });
  }
  return file;
}

}  // namespace skysift
