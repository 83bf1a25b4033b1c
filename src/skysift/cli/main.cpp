#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <csignal>
#include <iostream>
#include <set>

#include "skysift/analysis/scan.h"
#include "skysift/core/log.h"
#include "skysift/core/parallel.h"
#include "skysift/core/team.h"
#include "skysift/evaluate/scores.h"
#include "skysift/io/output.h"
#include "skysift/jobs/gnilc.h"
#include "skysift/jobs/init.h"
#include "skysift/jobs/inspect.h"
#include "skysift/jobs/network.h"
#include "skysift/jobs/pyilc.h"
#include "skysift/jobs/scan.h"
#include "skysift/jobs/simulate.h"

namespace skysift::cli {
namespace {

using Work = std::function<void()>;

/// An option that, if it is given, lands in `json` under `key`.
template <class T>
CLI::Option* add_setting(CLI::App& command, const std::string& flag, Json& json,
                         const std::string& key, const std::string& help) {
  return command.add_option_function<T>(
      flag, [&json, key](const T& value) { json[key] = value; }, help);
}

void add_switch(CLI::App& command, const std::string& flag, Json& json, const std::string& key,
                const std::string& help) {
  command.add_flag_callback(flag, [&json, key] { json[key] = true; }, help);
}

void add_signal(CLI::App& command, Json& options) {
  add_setting<std::string>(command, "--target", options, "target",
                           "cmb (the default), y, y:kT=5, mu, or a response for each channel");
  add_setting<std::string>(command, "--field", options, "field",
                           "T (the default), E or B; ilc also takes QU");
  add_setting<std::vector<std::string>>(
      command, "--deproject", options, "deproject",
      "Spectra to null, such as y, cib, cib_dbeta or dust:beta=1.6,T=19");
}

void add_map_files(CLI::App& command, MapFiles& files) {
  command.add_option("INPUT", files.inputs, "Patch sets (HDF5) or skies (TOML)")->required();
  command.add_option("-o,--output", files.output, "The output; a folder for several inputs")
      ->required();
  command.add_option("--save-weights", files.save_weights, "Save all that was fitted");
  command.add_option("--weights", files.weights, "Apply a saved solution instead of fitting");
  command.add_option("--alm", files.alm, "Also write the output's a_lm");
}

Work init(CLI::App& command) {
  const auto paths = std::make_shared<std::pair<std::vector<Path>, Path>>();
  command
      .add_option("FILE", paths->first,
                  "FITS maps, with any masks, hits, splits, beams and bandpasses")
      ->required();
  command.add_option("-o,--output", paths->second, "The sky's TOML; printed by default");
  return [=] {
    if (!paths->second.empty()) return write_draft_sky(paths->first, paths->second);
    std::cout << draft_sky(paths->first, ".");
  };
}

Work simulate(CLI::App& command) {
  const auto paths = std::make_shared<std::array<Path, 2>>();
  command.add_option("SIM.toml", (*paths)[0], "What to simulate")->required();
  command.add_option("-o,--output", (*paths)[1], "A patch set, or a folder for a whole sky")
      ->required();
  return [=] { simulate_to_file((*paths)[0], (*paths)[1]); };
}

void add_method(CLI::App& command, Json& options) {
  add_setting<std::string>(
      command, "--domain", options, "domain",
      "global, regions, local, harmonic or needlet; by default it suits the input");
  add_switch(command, "--textbook", options, "textbook",
             "Plain minimum-variance weights, with no control of bias");
}

Work ilc(CLI::App& command) {
  const auto job = std::make_shared<IlcJob>();
  add_map_files(command, job->files);
  command.get_option("INPUT")->description(
      "Patch sets (HDF5), skies (TOML) or pyilc configurations (YAML)");
  command.get_option("--output")->required(false);  // a pyilc configuration names its own
  add_signal(command, job->options);
  add_method(command, job->options);
  add_setting<std::vector<std::string>>(
      command, "--without", job->options, "without",
      "Stages of the default fit to leave out: model, galaxy, local, sources, peaks or tracing");
  add_switch(command, "--cross-splits", job->options, "cross_splits",
             "Take covariances from each channel's two splits");
  command.add_option("--covariance-from", job->covariance_from,
                     "Fit the weights to this simulated sky or set");
  command.add_option("--prior", job->prior_from, "Use this model's learnt prior on the weights");
  add_setting<double>(command, "--bias-tolerance", job->options, "bias_tolerance",
                      "Sizes textbook neighbourhoods; 0.01 by default")
      ->needs("--textbook");
  add_setting<std::vector<double>>(command, "--kernel-arcmin", job->options, "kernel_arcmin",
                                   "Or their FWHM, for each band")
      ->needs("--textbook");
  return [=] { run_ilc_or_pyilc(*job); };
}

Work scan(CLI::App& command) {
  const auto job = std::make_shared<ScanJob>();
  const auto words = std::make_shared<std::vector<std::string>>();
  command.add_option("SKY.toml", job->sky, "A sky")->required();
  command.add_option("-o,--output", job->folder, "A folder for the maps")->required();
  command.add_option("--vary", *words, "Values, as in beta=1.4,1.6 or T=10:20:6 (from, to, count)")
      ->required();
  add_signal(command, job->options);
  command.get_option("--target")->description("y by default");
  command.get_option("--deproject")
      ->description("Spectra to null; the first and its moments are varied. cib by default");
  add_method(command, job->options);
  command.add_flag("--save-weights", job->save_weights, "Save each map's weights beside it");
  return [=] {
    job->vary = parse_scan(*words);
    run_scan(*job);
  };
}

Work gnilc(CLI::App& command) {
  const auto job = std::make_shared<GnilcJob>();
  command.add_option("SKY.toml", job->sky, "A sky")->required();
  command.add_option("-o,--output", job->folder, "A folder for the maps")->required();
  add_setting<std::string>(command, "--field", job->options, "field",
                           "T (the default), E, B or QU");
  add_setting<std::vector<std::string>>(command, "--channels", job->options, "channels",
                                        "Those to map, by name or in GHz; all by default");
  add_setting<std::vector<double>>(command, "--depth", job->options, "depth",
                                   "Each channel's white noise in uK arcmin, in place of splits");
  command.add_option("--nuisance", job->nuisance,
                     "A simulated sky of what else to leave out, such as the CIB");
  return [=] { run_gnilc(*job); };
}

Work train(CLI::App& command) {
  const auto job = std::make_shared<TrainJob>();
  Json& training = job->training;
  command
      .add_option("INPUT", job->input,
                  "A patch set with truth; or a set, sky or SIM.toml to simulate skies for")
      ->required();
  command.add_option("-o,--output", job->output, "The model")->required();
  add_signal(command, job->options);
  add_setting<std::string>(command, "--recipe", training, "recipe",
                           "default, paper, or direct (which loses signal)");
  add_setting<double>(command, "--minutes", training, "minutes",
                      "A budget for the whole command; 10 by default");
  add_setting<int>(command, "--steps", training, "steps",
                   "A number of steps instead, which is reproducible")
      ->excludes("--minutes");
  add_setting<int>(command, "--seed", training, "seed", "0 by default");
  add_setting<std::string>(command, "--device", training, "device", "auto, cpu or cuda");
  add_setting<std::string>(command, "--precision", training, "precision",
                           "auto, float32 or bfloat16");
  add_setting<int>(command, "--width", training, "width", "Channels at the network's top level");
  add_setting<int>(command, "--depth", training, "depth", "The number of downsamplings");
  add_setting<int>(command, "--batch", training, "batch", "Crops in a step");
  add_setting<int>(command, "--crop", training, "crop", "The side of a crop, in pixels");
  add_setting<double>(command, "--large-scale-weight", training, "large_scale_weight",
                      "How much more the loss counts errors on large scales");
  add_setting<double>(command, "--checkpoint-seconds", training, "checkpoint_seconds",
                      "Between checkpoints; 30 by default");
  return [=, clock = Stopwatch()] { network_jobs().train(*job, clock); };
}

Work clean(CLI::App& command) {
  const auto job = std::make_shared<CleanJob>();
  add_map_files(command, job->files);
  command.add_option("--model", job->model, "From `skysift train`")->required();
  command.add_option("--device", job->device, "auto, cpu or cuda");
  command
      .add_option("--linearize-at", job->linearize_at,
                  "Push INPUT through the very weights that the network found for these data")
      ->needs("--weights");
  return [=] { network_jobs().clean(*job); };
}

Work evaluate(CLI::App& command) {
  const auto paths = std::make_shared<std::array<Path, 3>>();
  command.add_option("OUT", (*paths)[0], "An output of ilc or clean")->required();
  command.add_option("--truth", (*paths)[1], "The patch set, or the true map")->required();
  command.add_option("--mask", (*paths)[2],
                     "Where on a sky to compare; the output's own mask by default");
  const auto column = std::make_shared<std::optional<std::string>>();
  command.add_option("--mask-column", *column, "Which map of the mask's file")->needs("--mask");
  const CLI::Option* json = command.add_flag("--json", "Print JSON instead of a table");
  return [=] {
    const Json scores = evaluate_files((*paths)[0], (*paths)[1], (*paths)[2], *column);
    std::cout << (*json ? to_text(scores) + "\n" : format_scores(scores));
  };
}

/// Becomes the Python program `module`, with the options and arguments that were given.
[[noreturn]] void hand_over(const CLI::App& command, const std::string& module,
                            const std::vector<std::string>& more = {}) {
  std::vector<std::string> words = {"python3", "-P", "-m", module};
  words.insert(words.end(), more.begin(), more.end());
  std::vector<std::string> positional = {"--"};
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& value : option->results()) {
      if (option->get_positional()) {
        positional.push_back(value);
      } else {
        words.push_back(option->get_name() + (option->get_expected() == 0 ? "" : "=" + value));
      }
    }
  }
  words.insert(words.end(), positional.begin(), positional.end());
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execvp(arguments[0], arguments.data());
  throw std::system_error(errno, std::generic_category(), "cannot start python3");
}

Work report(CLI::App& command) {
  command.add_option("OUT", "An output of ilc or clean")->required();
  command.add_option("-o,--output", "The HTML page")->required();
  command.add_option("--truth", "The patch set, or the true map");
  command.add_option("--png", "Also save the main panel of maps");
  return [&command] { hand_over(command, "skysift.report"); };
}

void add_bins(CLI::App& command) {
  command.add_option("--lmin", "The lowest multipole; by default it suits the mask");
  command.add_option("--lmax", "The highest; by default it suits the beam and the pixels");
  command.add_option("--bin-width", "Multipoles in each bin; by default it suits the mask");
}

Work spectra(CLI::App& command) {
  command.add_option("OUT", "An output of ilc or clean, from a sky with splits")->required();
  command.add_option("OTHER", "A second output, or a tracer map, with the same pixels");
  command.add_option("-o,--output", "Write the bandpowers and their covariance as SACC");
  command.add_option("--fit", "Fit r and the lensing amplitude to a map of B")
      ->check(CLI::IsMember({"r"}));
  command.add_option("--tensor", "The C_ell^BB that r = 1 stands for, as a FITS table");
  add_bins(command);
  command.add_option("--mask", "A further mask, with the same pixels");
  command.add_option("--taper-arcmin", "The width over which the mask's edges are tapered");
  command.add_flag("--json", "Print JSON instead of a table");
  return [&command] { hand_over(command, "skysift.power"); };
}

Work ensemble(CLI::App& command) {
  command.add_option("SKY.toml", "The sky that the weights were fitted to")->required();
  command.add_option("--weights", "Saved by ilc or clean")->required();
  command.add_option("--model", "The model, if the weights are from clean");
  command.add_option("--count", "The number of simulations")->required();
  command.add_option("-o,--output", "A folder, from which a later run resumes")->required();
  command.add_option("--seed", "0 by default");
  command.add_option("--r", "The CMB's tensor-to-scalar ratio; 0 by default");
  command.add_option("--foregrounds", "matched (the default), none, or a sky that holds only them");
  command.add_option("--depth", "Each channel's white noise in uK arcmin, in place of splits")
      ->expected(1, kMaxChannels);
  add_bins(command);
  command.add_flag("--json", "Print JSON instead of a table");
  return [&command] {
    // The processes share their work through the folder, and need nothing more of MPI.
    const std::vector place = {std::format("--rank={}", team::rank()),
                               std::format("--ranks={}", team::size())};
    team::leave(0);
    hand_over(command, "skysift.simulations", place);
  };
}

Work stack(CLI::App& command) {
  command.add_option("OUT", "Outputs of ilc, scan or clean, or other maps")
      ->required()
      ->expected(1, -1);
  command.add_option("--catalogue,--catalog", "A table of positions, as FITS or text")->required();
  command.add_option("--columns", "Its longitude and latitude, if their names do not tell")
      ->expected(2);
  command.add_option("--radius-arcmin", "Of the profile; by default it suits the beam");
  command.add_option("--leakage", "A spectrum, such as cib:beta=1.7,T=11, whose share to show")
      ->needs(command.add_option("--sky", "The sky of the outputs, for --leakage"));
  command.add_option("-o,--output", "Write the profiles and mean images as FITS");
  command.add_flag("--json", "Print JSON instead of a table");
  return [&command] { hand_over(command, "skysift.stacks"); };
}

Work info(CLI::App& command) {
  const auto what = std::make_shared<std::pair<Path, std::vector<std::string>>>();
  command.add_option("FILE", what->first, "A map, sky, patch set, model, output or saved weights")
      ->required();
  command.add_option("--response", what->second,
                     "For saved weights: each band's response to these spectra");
  return [=] { std::cout << to_text(describe_file(what->first, what->second), 2) << '\n'; };
}

/// What tells one job from another: its folder, and all its options but those of the machine.
std::string identity(const CLI::App& command) {
  std::string text = std::filesystem::current_path().string() + '\n' + command.get_name();
  for (const CLI::Option* option : command.get_options()) {
    const std::string name = option->get_name();
    if (name != "--threads" && name != "--quiet" && name != "--device")
      text += '\n' + name + '\n' + join(option->results(), "\n");
  }
  return text;
}

/// mpirun binds each process to one core unless it is told otherwise.
void note_binding(int threads) {
  cpu_set_t cores;
  if (team::size() > 1 && sched_getaffinity(0, sizeof(cores), &cores) == 0 &&
      CPU_COUNT(&cores) < threads) {
    note(std::format(
        "{} threads share {} cores; give mpirun --bind-to none, or srun --cpus-per-task", threads,
        CPU_COUNT(&cores)));
  }
}

/// The parser's complaint, with what would have been right.
std::string usage_error(const CLI::App* app, const CLI::Error& error) {
  const std::string start = std::format("skysift: error: {}\n", error.what());
  if (app->get_subcommands().empty()) return start + app->help();
  const CLI::App& command = *app->get_subcommands()[0];
  // An option that takes a list takes any file that follows it too.
  const auto lists = command.get_options([](const CLI::Option* option) {
    return !option->get_positional() && option->get_items_expected_max() > 1 && option->count() > 1;
  });
  const bool swallowed = !lists.empty() && command.get_options([](const CLI::Option* option) {
                                                    return option->get_positional();
                                                  })[0]
                                                   ->count() == 0;
  return start + (swallowed
                      ? std::format("Put it before {}, which takes a list.\n", lists[0]->get_name())
                      : std::format("See `skysift {} --help`.\n", command.get_name()));
}

int run(int argc, char** argv) {
  CLI::App app(
      "Separates the CMB or the thermal SZ effect from multi-frequency maps, and preserves the "
      "signal.",
      "skysift");
  app.set_version_flag("--version", "skysift " + version());
  app.require_subcommand(1);
  app.failure_message(usage_error);
  int threads = 0;
  bool quiet = false;
  std::map<const CLI::App*, Work> work;
  const auto add = [&](const char* name, const char* help, Work (*describe)(CLI::App&)) {
    CLI::App* command = app.add_subcommand(name, help);
    work[command] = describe(*command);
    command->add_option("--threads", threads, "All the cores by default")
        ->check(CLI::Range(1, 1024));
    command->add_flag("-q,--quiet", quiet, "No progress on stderr");
  };
  add("init", "Write a sky's TOML from its FITS files", init);
  add("simulate", "Simulate patches or a whole sky", simulate);
  add("ilc", "Form an internal linear combination", ilc);
  add("scan", "Form an ILC for each of several spectra of the CIB", scan);
  add("gnilc", "Map the foregrounds in each channel", gnilc);
  add("train", "Train a network to predict the ILC's residual", train);
  add("clean", "Form an ILC, and remove the residual that a model predicts", clean);
  add("evaluate", "Score an output against the truth", evaluate);
  add("spectra", "Measure an output's power spectra, and fit r", spectra);
  add("ensemble", "Put simulations through saved weights", ensemble);
  add("stack", "Stack maps on a catalogue", stack);
  add("report", "Draw an output as one HTML page", report);
  add("info", "Describe a file, as JSON", info);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    team::join("");
    return app.exit(error) == 0 ? 0 : 2;
  }
  const CLI::App& command = *app.get_subcommands()[0];
  team::join(identity(command));
  const std::set<std::string> unshared = {"init",     "scan",    "gnilc",  "stack",
                                          "evaluate", "spectra", "report", "info"};
  if (unshared.contains(command.get_name())) {
    team::leave(0);
    if (team::rank() != 0) return 0;
  }
  if (threads > 0) set_threads(threads);
  set_quiet(quiet || team::rank() != 0);
  note_binding(threads);
  work.at (&command)();
  return 0;
}

std::atomic<bool> interrupted = false;

/// The first signal stops the job at its next step, so that it can tidy up; a second kills it.
void stop_on_signals() {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int caught) {
      interrupted = true;
      std::signal(caught, SIG_DFL);
    });
  }
  std::signal(SIGXFSZ, SIG_IGN);  // a write past a quota then fails, as on a full disk
  set_interrupt_check([] {
    if (interrupted) throw std::runtime_error("interrupted");
  });
}

int fail(const char* message, int status) {
  std::cerr << "skysift: error: " << message << '\n';
  return status;
}

int run_guarded(int argc, char** argv) {
  try {
    stop_on_signals();
    return run(argc, argv);
  } catch (const InputError& error) {
    return fail(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", 1);
  } catch (const std::exception& error) {
    return fail(error.what(), 1);
  }
}

}  // namespace
}  // namespace skysift::cli

int main(int argc, char** argv) {
  // Maps and tensors come and go by the thousand; handing each back to the system costs a third of
  // the time in page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  const int status = skysift::cli::run_guarded(argc, argv);
  skysift::team::leave(status);
  return status;
}
