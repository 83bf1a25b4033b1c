#include <malloc.h>

#include "skysift/core/parallel.h"
#include "skysift/core/team.h"
#include "skysift/io/output.h"
#include "skysift/io/patch_file.h"
#include "skysift/io/record_file.h"
#include "skysift/jobs/learn/training_skies.h"
#include "skysift/jobs/network.h"
#include "skysift/learn/clean.h"

namespace skysift {
namespace {

void run_train(const TrainJob& job, const Stopwatch& clock) {
  const IlcOptions signal = IlcOptions::from_json(job.options);
  const TrainOptions options = TrainOptions::from_json(job.training);
  const std::vector<Path> inputs = training_files(job.input, signal.field);
  const Path checkpoint = job.output.string() + ".checkpoint";
  check_outputs({job.output, checkpoint}, inputs);
  const Json settings = provenance("train", {{"options", signal.to_json()},
                                             {"training", options.to_json()},
                                             {"files", fingerprint(inputs)}});

  std::optional<Record> saved;
  if (std::filesystem::exists(checkpoint)) {
    if (to_text(read_label(checkpoint).settings) != to_text(settings)) {
      refuse(
          "{} is from a run with other inputs or settings; repeat those to resume it, or delete it",
          checkpoint.string());
    }
    saved = read_record(checkpoint, "checkpoint");
    note(std::format("resuming from step {}", saved->header.at("position").at("step").get<int>()));
  }
  const Checkpoints checkpoints{saved ? &*saved : nullptr, [&](const Record& record) {
                                  write_record(checkpoint, "checkpoint", settings, record);
                                }};
  // A U-Net's activations are too large for the allocator to keep unless it is told to.
  if (options.recipe != Recipe::kDefault) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
  }
  const Model model = train_for_file(job.input, signal, options, clock, checkpoints);
  if (team::rank() != 0) return;
  write_record(job.output, "model", settings, model.to_record());
  std::filesystem::remove(checkpoint);
}

void run_clean(const CleanJob& job) {
  const Record record = read_record(job.model, "model");
  const Cleaner cleaner =
      within(job.model.string(), [&] { return Cleaner(Model::from_record(record), job.device); });
  const Model& model = cleaner.model();
  MapMethod method{model.options.field, cleaning_provenance(record, job.model), {job.model}, {}};
  if (model.temperature) method.reading = Reading::kWithTemperature;

  std::optional<SkySource> data;
  if (!job.linearize_at.empty()) data.emplace(job.linearize_at, method.field, method.reading);
  if (data) method.files.insert(method.files.end(), data->files().begin(), data->files().end());
  std::optional<Pooling> pooling;
  method.preview = [&](const PatchSet& set) { pooling = cleaner.pool(set); };
  method.separate = [&](Sky sky, PatchNumber patch, const Record* saved, Record* fitted) {
    const std::optional<Sky> at = data ? std::optional(data->sky(patch)) : std::nullopt;
    Cleaning result = cleaner(std::move(sky), patch.has_value(), saved, at ? &*at : nullptr,
                              patch && pooling ? pooling->of_patch(*patch) : Pooled());
    if (fitted != nullptr) *fitted = std::move(result.solution);
    return std::move(result.estimate);
  };
  make_maps(job.files, method);
}

}  // namespace
}  // namespace skysift

extern "C" const skysift::NetworkJobs skysift_network_jobs = {skysift::run_train,
                                                              skysift::run_clean};
