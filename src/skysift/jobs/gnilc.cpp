#include "skysift/jobs/gnilc.h"

#include "skysift/core/log.h"
#include "skysift/io/fits_output.h"
#include "skysift/io/output_folder.h"
#include "skysift/io/sky_file.h"
#include "skysift/jobs/provenance.h"

namespace skysift {

void write_foregrounds(const Path& folder, const Foregrounds& foregrounds,
                       const std::vector<std::string>& wcs_cards, const Json& settings,
                       const std::vector<Path>& inputs) {
  OutputFolder files(folder, inputs);
  for (const auto& [i, map] : foregrounds.maps)
    write_estimate(files.add(std::format("foreground{}.fits", i + 1)), map, wcs_cards, settings);
  write_estimate(files.add("components.fits"), foregrounds.components, wcs_cards, settings);
  files.commit();
}

void run_gnilc(const GnilcJob& job) {
  const Stopwatch clock;
  const GnilcOptions options = GnilcOptions::from_json(job.options);
  check_folder(job.folder);
  SkyFile file = read_sky(job.sky, options.field);
  std::optional<SkyFile> nuisance;
  if (!job.nuisance.empty()) {
    nuisance = read_sky(job.nuisance, options.field);
    file.files.insert(file.files.end(), nuisance->files.begin(), nuisance->files.end());
  }
  Json settings = provenance("gnilc", options.to_json());
  settings["files"] = fingerprint(file.files);
  const Foregrounds found = within(job.sky.string(), [&] {
    return gnilc(std::move(file.sky), options, nuisance ? &nuisance->sky : nullptr);
  });
  write_foregrounds(job.folder, found, file.wcs_cards, settings, file.files);
  note(std::format("wrote {} in {:.2f} s", job.folder.string(), clock.seconds()));
}

}  // namespace skysift
