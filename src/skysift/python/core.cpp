#include <malloc.h>

#include "skysift/core/parallel.h"
#include "skysift/evaluate/scores.h"
#include "skysift/evaluate/weight_maps.h"
#include "skysift/ilc/ilc.h"
#include "skysift/io/fits_output.h"
#include "skysift/io/output_folder.h"
#include "skysift/io/record_file.h"
#include "skysift/jobs/init.h"
#include "skysift/jobs/inspect.h"
#include "skysift/jobs/network.h"
#include "skysift/jobs/pyilc.h"
#include "skysift/jobs/simulate.h"
#include "skysift/python/bind_analysis.h"
#include "skysift/python/bind_sky.h"
#include "skysift/simulate/cmb.h"

namespace skysift::python {
namespace {

/// Raises whatever a pending signal's handler raises. Another thread may hold the GIL for
/// milliseconds, so this seldom asks for it.
void check_signals() {
  thread_local Stopwatch since_last;
  if (since_last.seconds() < 0.05) return;
  const nb::gil_scoped_acquire gil;
  since_last = {};
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

using Shared = std::shared_ptr<const Estimate>;

/// Maps that keep their estimate alive.
std::vector<Pixels> held_by(const Shared& owner, const std::vector<Map>& maps) {
  std::vector<Pixels> result;
  for (const Map& map : maps) result.emplace_back(map, owner);
  return result;
}

void bind_results(nb::module_& module) {
  nb::class_<Estimate>(module, "Estimate")
      .def_prop_ro("grid", [](const Estimate& self) { return GridHandle{self.grid}; })
      .def_prop_ro("frame", [](const Estimate& self) { return name_of(self.frame); })
      .def_ro("unit", &Estimate::unit)
      .def_ro("beam", &Estimate::beam)
      .def_ro("beam_arcmin", &Estimate::beam_arcmin)
      .def_ro("findings", &Estimate::findings)
      .def_prop_ro("maps", [](const Shared& self) { return held_by(self, self->maps); })
      .def_prop_ro("noise", [](const Shared& self) { return held_by(self, self->noise); })
      .def_prop_ro("variance", [](const Shared& self) { return held_by(self, self->variance); })
      .def_prop_ro("mask", [](const Shared& self) { return Pixels(self->mask, self); })
      .def_prop_ro("splits",
                   [](const Shared& self) {
                     std::vector<std::vector<Pixels>> splits;
                     for (const auto& maps : self->splits) splits.push_back(held_by(self, maps));
                     return splits;
                   })
      .def_prop_ro("extras",
                   [](const Shared& self) {
                     std::map<std::string, Pixels> maps;
                     for (const auto& [name, map] : self->extras) maps[name] = {map, self};
                     return maps;
                   })
      .def(
          "write",
          [](const Estimate& self, const Path& path, const std::vector<std::string>& wcs_cards,
             const Json& settings) { write_estimate(path, self, wcs_cards, settings); },
          WithoutGil());
  nb::class_<Record>(module, "Record")
      .def_static("read", &read_record, WithoutGil())
      .def_ro("header", &Record::header)
      .def(
          "write",
          [](const Record& self, const Path& path, const std::string& kind, const Json& settings) {
            write_record(path, kind, settings, self);
          },
          WithoutGil());
  const nb::class_<Comparison> comparison(module, "Comparison");
  module.def("read_settings", [](const Path& path) {
    return is_hdf5(path) ? read_label(path).settings : read_fits_settings(path);
  });
  module.def("provenance", &provenance);
  module.def("cleaning_provenance", [](const Record& model) { return cleaning_provenance(model); });
  module.def("fingerprint", &fingerprint);
  module.def("check_folder", &check_folder);
  module.def("check_outputs", &check_outputs);
  module.def("write_bytes", [](const Path& path, const nb::bytes& content) {
    write_bytes(path, {content.c_str(), content.size()});
  });
}

void bind_methods(nb::module_& module) {
  module.def("field_in_patches", [](const std::string& asked) {
    return name_of(field_in_patches(parse<Field>(asked)));
  });
  module.def(
      "ilc",
      [](const Sky& sky, const Json& options, const Sky* simulation) {
        Separation result = ilc(sky, IlcOptions::from_json(options), simulation);
        return std::pair(std::move(result.estimate), result.solution.to_record());
      },
      nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def("response", [](const Record& saved, const std::string& spectrum) {
    return Solution::from_record(saved).response(Spectrum(spectrum));
  });
  module.def("weight_maps", [](const Record& saved, int band, const GridHandle& handle) {
    std::vector<Pixels> maps;
    for (Map& map : weight_maps(Solution::from_record(saved), band, *handle.grid))
      maps.emplace_back(std::move(map));
    return maps;
  });
  module.def(
      "compare",
      [](const GridHandle& handle, const Pixels& estimate, const Pixels& truth,
         const Pixels& mask) {
        return compare(*handle.grid, fitted_to(handle, estimate).values,
                       fitted_to(handle, truth).values,
                       mask.empty() ? MapView() : fitted_to(handle, mask).values);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def("cmb_table", &shipped_table);
  module.def("cmb_spectra", &shipped_spectra);
  module.def("summarise", &summarise);
  module.def("format_scores", &format_scores);
  module.def(
      "read_map",
      [](const Path& path, const GridHandle& onto, int index) {
        const Layer layer = read_layer(path, index, kNoData);
        // A small CAR image keeps its pixels when a sky takes it as flat.
        if (!onto.grid->curved()) return fitted_to(onto, layer.pixels);
        return Pixels(place(layer, *onto.grid, layer.frame, kNoData, false));
      },
      WithoutGil());
}

void bind_jobs(nb::module_& module) {
  // An empty path would reach C++ as ".", so those that are not used come as None.
  using Optional = std::optional<Path>;
  const auto given = [](const Optional& path) { return path.value_or(Path()); };
  nb::class_<MapFiles>(module, "MapFiles")
      .def("__init__", [=](MapFiles* self, const std::vector<Path>& inputs, const Optional& output,
                           const Optional& save_weights, const Optional& weights,
                           const Optional& alm) {
        new (self) MapFiles{inputs, given(output), given(save_weights), given(weights), given(alm)};
      });
  module.def("init_files", &write_draft_sky, WithoutGil());
  module.def("simulate_files", &simulate_to_file, WithoutGil());
  module.def(
      "ilc_files",
      [=](const MapFiles& files, const Json& options, const Optional& covariance_from,
          const Optional& prior) {
        run_ilc_or_pyilc({files, options, given(covariance_from), given(prior)});
      },
      WithoutGil());
  module.def(
      "train_files",
      [](const Path& input, const Path& output, const Json& options, const Json& training) {
        const Stopwatch clock;
        network_jobs().train({input, output, options, training}, clock);
      },
      WithoutGil());
  module.def(
      "clean_files",
      [=](const MapFiles& files, const Path& model, const std::string& device, const Optional& at) {
        network_jobs().clean({files, model, device, given(at)});
      },
      WithoutGil());
  module.def(
      "evaluate_files",
      [=](const Path& output, const Path& truth, const Optional& mask,
          const std::optional<std::string>& column) {
        return evaluate_files(output, truth, given(mask), column);
      },
      WithoutGil());
  module.def("describe_file", &describe_file, WithoutGil());
}

}  // namespace
}  // namespace skysift::python

NB_MODULE(_core, module) {
  using namespace skysift;
  using namespace skysift::python;
  // As the command does: handing each map back to the system costs a third of the time.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  const nb::exception<InputError> input_error(module, "InputError", PyExc_ValueError);
  set_interrupt_check(check_signals);
  module.def("version", &version);
  module.def("set_threads", [](int threads) {
    if (threads < 1 || threads > 1024)
      refuse("threads must lie between 1 and 1024, not {}", threads);
    set_threads(threads);
  });
  module.def("note", &note);
  module.def("set_quiet", &set_quiet);
  bind_grid(module);
  bind_channel(module);
  bind_sky(module);
  bind_patches(module);
  bind_results(module);
  bind_methods(module);
  bind_jobs(module);
  bind_gnilc(module);
  bind_scan(module);
  bind_stacking(module);
  bind_simulations(module);
  bind_pickling();
}
