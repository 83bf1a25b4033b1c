#include "skysift/jobs/ilc.h"

#include "skysift/ilc/ilc.h"
#include "skysift/io/record_file.h"

namespace skysift {
namespace {

/// The options of saved weights, after checking that the user asked for nothing else.
IlcOptions saved_options(const IlcJob& job) {
  const Path& path = job.files.weights;
  const Record first = read_record(path, "weights");
  if (read_label(path).settings.value("command", "") != "ilc")
    refuse("{}: these weights are for `skysift clean`", path.string());
  if (!job.covariance_from.empty() || !job.prior_from.empty())
    refuse("--weights leaves nothing to fit");
  Json saved = first.header.at("options");
  Json asked = IlcOptions::from_json(job.options).to_json();
  for (const auto& entry : job.options.items()) {
    const std::string& key = entry.key();
    const bool scalar_set = key == "field" && is_hdf5(job.files.inputs[0]);
    if (asked[key] != saved[key] && asked[key] != "auto" && !scalar_set) {
      refuse("{}: these weights have {} = {}, not {}", path.string(), key, saved[key].dump(),
             asked[key].dump());
    }
  }
  return IlcOptions::from_json(saved);
}

}  // namespace

void run_ilc(const IlcJob& job) {
  IlcOptions options =
      job.files.weights.empty() ? IlcOptions::from_json(job.options) : saved_options(job);
  MapMethod method{options.field, provenance("ilc", options.to_json()), {}, {}};

  std::optional<Record> model;
  if (!job.prior_from.empty()) {
    model = read_record(job.prior_from, "model");
    method.files.push_back(job.prior_from);
    const Json& trained = model->header.at("options");
    if (options.textbook || !model->doubles.contains("prior_mean") ||
        trained["target"] != options.to_json()["target"]) {
      refuse(
          "{}: --prior needs a model of the default recipe for the same target, and no --textbook",
          job.prior_from.string());
    }
    options.prior = WeightPrior::from_record(*model);
  }
  std::optional<SkySource> simulated;
  if (!job.covariance_from.empty()) {
    simulated.emplace(job.covariance_from, options.field);
    method.files.insert(method.files.end(), simulated->files().begin(), simulated->files().end());
  }

  std::optional<Replay> shared;
  if (const Path& path = job.files.weights; !path.empty() && count_records(path, "weights") == 1)
    shared.emplace(Solution::from_record(read_record(path, "weights")));

  method.separate = [&](Sky sky, PatchNumber patch, const Record* saved, Record* fitted) {
    if (shared) return shared->apply(std::move(sky));
    if (saved != nullptr) return replay(std::move(sky), Solution::from_record(*saved));
    IlcOptions own = options;
    if (patch) own.field = field_in_patches(own.field);
    if (model) {
      Sky described = sky;
      resolve_defaults(described, own);
      require_instrument(model->header.at("instrument"), describe_instrument(described),
                         {"freq_ghz"}, "the prior");
    }
    std::optional<Sky> simulation;
    if (simulated) simulation = simulated->sky(patch);
    Separation result = ilc(std::move(sky), own, simulation ? &*simulation : nullptr);
    if (fitted != nullptr) *fitted = result.solution.to_record();
    return std::move(result.estimate);
  };
  make_maps(job.files, method);
}

}  // namespace skysift
