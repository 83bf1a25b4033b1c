#include "skysift/jobs/scan.h"

#include "skysift/analysis/scan.h"
#include "skysift/core/log.h"
#include "skysift/io/fits_output.h"
#include "skysift/io/output_folder.h"
#include "skysift/io/record_file.h"
#include "skysift/io/sky_file.h"
#include "skysift/jobs/provenance.h"

namespace skysift {

void run_scan(const ScanJob& job) {
  const Stopwatch clock;
  const IlcOptions options = IlcOptions::from_json(job.options);
  check_folder(job.folder);
  SkyFile file = read_sky(job.sky, options.field);
  const Json origin = {{"input", std::filesystem::canonical(job.sky).string()},
                       {"files", fingerprint(file.files)}};
  const std::vector<Separation> steps =
      within(job.sky.string(), [&] { return scan(std::move(file.sky), options, job.vary); });
  OutputFolder folder(job.folder, file.files);
  for (const auto& [estimate, solution] : steps) {
    std::vector<std::string> words;
    for (const auto& [key, value] : estimate.findings.at("scan").items())
      words.push_back(std::format("{}{}", key, value.get<double>()));
    const std::string stem = join(words, "_");
    // Each is just what `ilc` would have written, and serves wherever that does.
    Json settings = provenance("ilc", solution.options.to_json());
    settings.update(origin);
    write_estimate(folder.add(stem + ".fits"), estimate, file.wcs_cards, settings);
    if (job.save_weights)
      write_record(folder.add(stem + ".h5"), "weights", settings, solution.to_record());
  }
  folder.commit();
  note(std::format("wrote {} in {:.2f} s", job.folder.string(), clock.seconds()));
}

}  // namespace skysift
