#include "skysift/jobs/maps.h"

#include <future>
#include <set>

#include "skysift/core/log.h"
#include "skysift/core/memory.h"
#include "skysift/core/parallel.h"
#include "skysift/core/team.h"
#include "skysift/grid/sphere.h"
#include "skysift/io/fits_output.h"
#include "skysift/io/output.h"
#include "skysift/io/patch_file.h"
#include "skysift/io/record_file.h"
#include "skysift/jobs/failures.h"

namespace skysift {
namespace {

namespace fs = std::filesystem;

struct Task {
  Path input;
  Path output;
  bool patches;
  Json settings;
  Record description = {};  ///< of a patch set
  double bytes = 0;         ///< of a sky's maps
};

/// The weights that a job applies. One set, which serves every sky and patch, is read only once.
class SavedWeights {
 public:
  explicit SavedWeights(Path path) : path_(std::move(path)) {
    if (!path_.empty()) size_ = count_records(path_, "weights");
    if (size_ == 1) only_ = read(0);
  }

  void check(const Path& input, Index needed) const {
    if (!path_.empty() && size_ != needed && size_ != 1) {
      refuse("{} holds weights for {} patches, but {} has {}", path_.string(), size_,
             input.string(), needed);
    }
  }

  /// Null if the job fits its own.
  std::shared_ptr<const Record> of(Index patch) const { return size_ > 1 ? read(patch) : only_; }

 private:
  std::shared_ptr<const Record> read(Index patch) const {
    auto record = std::make_shared<const Record>(read_record(path_, "weights", patch));
    if (record->header.contains("error"))
      refuse("{} has no weights for this patch, whose fit failed", path_.string());
    return record;
  }

  Path path_;
  Index size_ = 0;
  std::shared_ptr<const Record> only_;
};

struct Batch {
  const MapFiles& files;
  const MapMethod& method;
  SavedWeights saved;
  Failures failures = {};
};

void note_deprojection(const Task& task, const std::string& where) {
  note(std::format("{}: the CIB follows y closely{}, so it was deprojected", task.input.string(),
                   where));
}

/// A patch's maps, then its weights if they are to be saved; or one record with an "error".
std::vector<Record> map_patch(const Batch& batch, const PatchSet& set, Index i) {
  std::vector<Record> records(2);
  try {
    Estimate estimate =
        batch.method.separate(set.patch(i).sky, i, batch.saved.of(i).get(),
                              batch.files.save_weights.empty() ? nullptr : &records[1]);
    const std::vector<size_t> shape = {estimate.grid->rings().size(),
                                       static_cast<size_t>(estimate.grid->rings()[0].count)};
    estimate.extras["map"] = std::move(estimate.maps[0]);
    for (auto& [name, map] : estimate.extras) records[0].floats[name] = {shape, std::move(map)};
    records[0].header = std::move(estimate.findings);
  } catch (const InputError& error) {
    records.resize(1);
    records[0].header["error"] = error.what();
  }
  return records;
}

void map_patches(Batch& batch, const Task& task) {
  const auto set = open_patch_set(task.input, false);
  if (batch.method.preview && batch.files.weights.empty()) batch.method.preview(*set);
  std::optional<PatchWriter> maps;
  std::optional<RecordWriter> weights;
  if (team::rank() == 0) {
    maps.emplace(task.output, "estimate", task.settings, set->size(), task.description);
    if (!batch.files.save_weights.empty())
      weights.emplace(batch.files.save_weights, "weights", task.settings);
  }
  Index traced = 0;
  std::vector<std::string> failed;
  // The weights of a patch that failed have no arrays, but borrow a header, to tell the options.
  Record blank;
  Index weights_written = 0;
  const auto fill_weights_up_to = [&](Index end) {
    for (; weights_written < end; ++weights_written) weights->add(blank);
  };
  const auto take = [&](Index i, const std::vector<Record>& records) {
    if (records.size() == 1) {
      const std::string reason = records[0].header["error"];
      failed.push_back(std::format("{}, patch {}: {}", task.input.string(), i, reason));
      return maps->add_failure(reason);
    }
    traced += records[0].header.contains("deprojected") ? 1 : 0;
    maps->add(records[0]);
    if (!weights) return;
    if (blank.header.empty()) (blank.header = records[1].header)["error"] = "the fit failed";
    fill_weights_up_to(i);
    weights->add(records[1]);
    ++weights_written;
  };
  team::share(
      set->size(), [&](Index i) { return map_patch(batch, *set, i); }, take,
      task.input.filename().string());
  if (std::ssize(failed) == set->size())
    return batch.failures.add(failed[0] + (failed.size() > 1 ? " (every patch failed)" : ""));
  if (weights) fill_weights_up_to(set->size());
  if (weights) weights->commit();
  if (maps) maps->commit();
  for (const std::string& message : failed) batch.failures.add(message);
  if (!failed.empty()) note("wrote " + task.output.string() + ", with NaN for patches that failed");
  if (traced > 0) note_deprojection(task, std::format(" in {} of {} patches", traced, set->size()));
}

/// `clock` was started before the sky was read.
void map_sky(const Batch& batch, const Task& task, SkyFile file, const Stopwatch& clock) {
  const MapFiles& files = batch.files;
  const double transforms_before = transform_seconds();
  if (!files.alm.empty() && !file.sky.finest().grid->curved())
    refuse("{}: a flat sky has no a_lm", task.input.string());
  Record fitted;
  const Estimate estimate = within(task.input.string(), [&] {
    return batch.method.separate(std::move(file.sky), std::nullopt, batch.saved.of(0).get(),
                                 files.save_weights.empty() ? nullptr : &fitted);
  });
  if (!files.save_weights.empty())
    write_record(files.save_weights, "weights", task.settings, fitted);
  if (!files.alm.empty()) write_alm(files.alm, estimate);
  write_estimate(task.output, estimate, file.wcs_cards, task.settings);
  if (estimate.findings.contains("deprojected")) note_deprojection(task, "");
  note(std::format("wrote {} in {:.2f} s, {:.2f} s of it in spherical transforms",
                   task.output.string(), clock.seconds(), transform_seconds() - transforms_before));
}

/// Reads each sky while the one before it is worked on, if the maps of both fit in `memory` bytes.
void map_skies(Batch& batch, const std::vector<Task>& tasks, double memory) {
  const auto read = [&](size_t i) {
    return read_sky(tasks[i].input, batch.method.field, batch.method.reading);
  };
  std::future<SkyFile> next;
  for (size_t i = 0; i < tasks.size(); ++i) {
    batch.failures.attempt(tasks[i].input, [&] {
      const Stopwatch clock;
      SkyFile file = next.valid() ? next.get() : read(i);
      if (i + 1 < tasks.size() && tasks[i].bytes + tasks[i + 1].bytes < memory) {
        next = std::async(std::launch::async, [&read, i] {
          set_threads(1);
          return read(i + 1);
        });
      }
      map_sky(batch, tasks[i], std::move(file), clock);
    });
  }
}

bool up_to_date(const Task& task) {
  if (!fs::exists(task.output)) return false;
  try {
    Json recorded =
        task.patches ? read_label(task.output).settings : read_fits_settings(task.output);
    if (recorded.is_object()) recorded.erase("findings");
    return to_text(recorded) == to_text(task.settings) &&
           (!task.patches || read_shape(task.output, "failed").empty());
  } catch (const InputError&) {
    return false;  // not an output of ours, or damaged since: make it again
  }
}

/// Each input's output. In a folder it takes the input's name, after that of the input's own folder
/// if names repeat, as those of simulated skies do.
std::vector<Path> name_outputs(const MapFiles& files) {
  if (!files.to_folder()) {
    const Path extension = files.output.extension();
    if ((extension == ".h5" || extension == ".hdf5") && !is_hdf5(files.inputs.at(0)))
      refuse("{}: a sky's output is FITS; name it .fits", files.output.string());
    return {files.output};
  }
  std::vector<Path> names;
  for (const Path& input : files.inputs)
    names.push_back(input.filename().replace_extension(
        fs::is_regular_file(input) && is_hdf5(input) ? ".h5" : ".fits"));
  const bool repeat = std::set(names.begin(), names.end()).size() < names.size();
  for (size_t i = 0; i < names.size(); ++i) {
    const Path parent = fs::absolute(files.inputs[i]).lexically_normal().parent_path().filename();
    names[i] = files.output / ((repeat ? parent.string() + "_" : "") + names[i].string());
  }
  return names;
}

/// Checks all that can be checked before the work starts, and adds the input's files to `read`.
Task plan_task(const Batch& batch, const Path& input, const Path& output, std::vector<Path>& read) {
  Task task{input, output, is_hdf5(input), batch.method.settings};
  std::vector<Path> sources;
  if (task.patches) {
    if (!batch.files.alm.empty()) refuse("{}: a patch set has no a_lm", input.string());
    sources = patch_set_files(input);
    const auto set = open_patch_set(input, false);
    batch.saved.check(input, set->size());
    task.description = describe_patches(set->patch(0).sky);
  } else {
    // Even a sky that is refused keeps its maps from being overwritten.
    if (lower(input.extension().string()) == ".toml")
      std::ranges::copy(Settings::from_toml(input).files_named(), std::back_inserter(read));
    const SkyFile headers = read_headers(input, batch.method.field);
    sources = headers.files;
    task.bytes = headers.bytes;
    batch.saved.check(input, 1);
  }
  sources.insert(sources.end(), batch.method.files.begin(), batch.method.files.end());
  if (!batch.files.weights.empty()) sources.push_back(batch.files.weights);
  read.insert(read.end(), sources.begin(), sources.end());
  task.settings["input"] = fs::canonical(input).string();
  task.settings["files"] = fingerprint(sources);
  return task;
}

}  // namespace

bool MapFiles::to_folder() const {
  return inputs.size() > 1 || fs::is_directory(output) || !output.has_filename();
}

void MapFiles::check() const {
  if (inputs.empty()) refuse("there is no input");
  if (inputs.size() > 1 && !(save_weights.empty() && alm.empty()))
    refuse("--save-weights and --alm take one input at a time");
  if (!weights.empty() && !save_weights.empty())
    refuse("give --weights or --save-weights, not both");
  if (to_folder() && fs::is_regular_file(output))
    refuse("{}: several inputs need a folder for their outputs", output.string());
}

void make_maps(const MapFiles& files, const MapMethod& method) {
  files.check();
  const bool folder = files.to_folder();
  const std::vector<Path> outputs = name_outputs(files);
  Batch batch{files, method, SavedWeights(files.weights)};
  std::vector<Task> tasks;
  std::vector<Path> read = files.inputs;
  std::vector<Path> written;
  for (size_t i = 0; i < outputs.size(); ++i) {
    batch.failures.attempt(files.inputs[i], [&] {
      tasks.push_back(plan_task(batch, files.inputs[i], outputs[i], read));
      written.push_back(outputs[i]);
    });
  }
  batch.failures.keep_once();
  if (tasks.empty()) return batch.failures.report();
  for (const Path& path : {files.save_weights, files.alm}) {
    if (!path.empty()) written.push_back(path);
  }
  if (folder) fs::create_directories(files.output);
  check_outputs(written, read);

  const auto wanted = [&](const Task& task) {
    const bool skip = folder && written.size() == tasks.size() && up_to_date(task);
    if (team::first(skip ? 1 : 0) == 0) return true;
    note(task.output.string() + " is up to date");
    return false;
  };
  std::vector<Task> own_skies;
  int skies = 0;
  for (const Task& task : tasks) {
    if (task.patches) {
      if (wanted(task)) map_patches(batch, task);
    } else if (skies++ % team::size() == team::rank()) {
      const team::Apart alone;
      if (wanted(task)) own_skies.push_back(task);
    }
  }
  {
    // The work takes several times the memory of its maps, and processes may share a machine.
    const double spare = memory_limit() / 4 / team::size();
    const team::Apart alone;
    map_skies(batch, own_skies, spare);
  }
  batch.failures.report();
}

}  // namespace skysift
