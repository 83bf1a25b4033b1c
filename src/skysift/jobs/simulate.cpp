#include "skysift/jobs/simulate.h"

#include <fstream>
#include <list>

#include "skysift/core/log.h"
#include "skysift/core/team.h"
#include "skysift/io/fits_output.h"
#include "skysift/io/output.h"
#include "skysift/io/patch_file.h"
#include "skysift/io/simulation_file.h"

namespace skysift {
namespace {

Json settings_of(const Path& toml, const Simulation& simulation) {
  Json settings = {{"command", "simulate"}, {"toml", read_text(toml)}};
  settings.update(simulation.describe());
  return settings;
}

/// The files of a simulated sky, none of which appears until all are written.
class SkyFolder {
 public:
  SkyFolder(Path folder, std::vector<Path> inputs, Json settings, const Sky& sky)
      : folder_(std::move(folder)),
        inputs_(std::move(inputs)),
        settings_(std::move(settings)),
        sky_(sky) {}

  void add_maps(const std::string& name, const std::vector<MapView>& maps,
                const std::string& unit) {
    write_maps(add_file(name), *sky_.channels[0].grid, sky_.frame, maps, unit, settings_);
  }

  /// Returns the file's name, quoted for TOML.
  std::string add_stokes(const std::string& stem, const Stokes& stokes) {
    std::vector<MapView> maps = {stokes.t.values, stokes.q.values, stokes.u.values};
    maps.resize(stokes.q.empty() ? 1 : 3);
    add_maps(stem + ".fits", maps, "uK_CMB");
    return std::format("\"{}.fits\"", stem);
  }

  void add_text(const std::string& name, const std::string& text) {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(add_file(name));
    file << text;
    file.close();
  }

  /// Returns the line of TOML for a beam, after writing its table if it needs one.
  std::string add_beam(const std::string& stem, const Beam& beam) {
    if (beam.gaussian()) return std::format("beam_arcmin = {}\n", beam.fwhm_arcmin());
    std::string rows;
    for (int ell = 0; ell <= sky_.channels[0].grid->lmax(); ++ell)
      rows += std::format("{} {}\n", ell, beam(ell));
    add_text(stem + "_beam.txt", rows);
    return std::format("beam = \"{}_beam.txt\"\n", stem);
  }

  /// The same for a bandpass.
  std::string add_bandpass(const std::string& stem, const Bandpass& bandpass) {
    std::string line = std::format("freq_ghz = {}\n", bandpass.nominal_ghz());
    const std::vector<double>& ghz = bandpass.ghz();
    if (ghz.size() == 1) return line;
    std::string rows;
    for (size_t i = 0; i < ghz.size(); ++i) {  // undoes the trapezoid rule, which reading applies
      const double width = ghz[std::min(i + 1, ghz.size() - 1)] - ghz[i == 0 ? 0 : i - 1];
      rows += std::format("{} {}\n", ghz[i], width > 0 ? bandpass.weights()[i] / width : 0);
    }
    add_text(stem + "_bandpass.txt", rows);
    return line + std::format(
                      "bandpass = \"{}_bandpass.txt\"\nbandpass_weighting = \"intensity\"\n", stem);
  }

  void commit() {
    for (PendingFile& file : files_) file.commit();
  }

 private:
  Path add_file(const std::string& name) {
    check_outputs({folder_ / name}, inputs_);
    return files_.emplace_back(folder_ / name).path();
  }

  Path folder_;
  std::vector<Path> inputs_;
  Json settings_;
  const Sky& sky_;
  std::list<PendingFile> files_;
};

void write_sky(const Patch& patch, const Path& out, const std::vector<Path>& inputs,
               const Json& settings) {
  std::filesystem::create_directory(out);
  SkyFolder folder(out, inputs, settings, patch.sky);
  std::string toml = std::format("# Simulated by skysift {}.\n", version()) +
                     folder.add_beam("truth", *patch.sky.beam);
  if (patch.sky.hits) {
    folder.add_maps("hits.fits", {patch.sky.hits->pixels.values}, "");
    toml += "hits = \"hits.fits\"\n";
  }
  for (int i = 0; i < count(patch.sky.channels); ++i) {
    const Channel& channel = patch.sky.channels[i];
    const std::string stem = std::format("channel{}", i + 1);
    toml += std::format(
        "\n[[channel]]\nname = {}\nfile = {}\ngain_error = {}\npixel_window = false\n",
        Json(channel.name).dump(), folder.add_stokes(stem, channel.maps), channel.gain_error);
    std::vector<std::string> splits;
    for (const Stokes& split : channel.splits)
      splits.push_back(folder.add_stokes(std::format("{}_split{}", stem, splits.size()), split));
    if (!splits.empty()) toml += "splits = [" + join(splits) + "]\n";
    toml += folder.add_bandpass(stem, channel.bandpass);
    toml += folder.add_beam(stem, channel.beam);
  }
  for (const auto& [name, map] : patch.truth) {
    folder.add_maps("truth_" + name + ".fits", {map}, name == "y" ? "" : "uK_CMB");
  }
  folder.add_text("sky.toml", toml);
  folder.commit();
}

}  // namespace

void simulate_to_file(const Path& toml, const Path& out) {
  const Simulation simulation = read_simulation(toml);
  const Json settings = settings_of(toml, simulation);
  if (simulation.nside == 0) {
    if (!simulation.beam.gaussian())
      refuse("a patch set has a Gaussian beam; give beam_arcmin at the top");
    check_outputs({out}, simulation_files(toml));
    write_patch_set(*simulate_patches(simulation), out, settings);
    return;
  }
  const Path folder = out.has_filename() ? out : out.parent_path();
  const std::string extension = lower(folder.extension().string());
  if (!std::filesystem::is_directory(folder) &&
      (std::filesystem::exists(folder) || extension == ".h5" || extension == ".fits")) {
    refuse("{}: a whole sky is written as a folder, and this names a file", folder.string());
  }
  check_outputs({std::filesystem::exists(folder) ? folder / "sky.toml" : folder}, {toml});
  if (team::rank() == 0)
    write_sky(simulate_sphere(simulation), folder, simulation_files(toml), settings);
}

}  // namespace skysift
