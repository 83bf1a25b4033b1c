#pragma once

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>

#include "skysift/evaluate/injection.h"
#include "skysift/grid/flat.h"
#include "skysift/grid/sphere.h"
#include "skysift/io/layer_file.h"
#include "skysift/io/patch_file.h"
#include "skysift/io/pyilc_file.h"
#include "skysift/io/simulation_file.h"
#include "skysift/io/sky_file.h"
#include "skysift/io/surveys.h"
#include "skysift/io/unseen.h"
#include "skysift/physics/units.h"
#include "skysift/python/pickle.h"
#include "skysift/sky/gather.h"
#include "skysift/sky/strip.h"

namespace skysift::python {

/// Maps on a grid, from Python. Other code may trust that their sizes agree.
inline Pixels fitted_to(const GridHandle& handle, const Pixels& pixels) {
  if (std::ssize(pixels.values) != handle.grid->size()) {
    refuse("a map has {} pixels, but its grid ({}) has {}", pixels.values.size(),
           handle.grid->describe(), handle.grid->size());
  }
  return pixels;
}

/// A grid's `analyse` or `synthesise`, for benchmarks.
template <auto kTransform>
std::vector<Pixels> transformed(const GridHandle& handle, int spin,
                                const std::vector<Pixels>& inputs, int lmax) {
  if (!handle.grid->curved() || (spin != 0 && spin != 2) || lmax < 0) {
    refuse("a transform needs a grid on the sphere, a spin of 0 or 2, and an lmax of 0 or more");
  }
  std::vector<MapView> values;
  for (const Pixels& input : inputs) values.push_back(input.values);
  Basis basis;
  basis.lmax = lmax;  // all that the sphere's transforms read of it
  std::vector<Pixels> outputs;
  for (Map& output : (*handle.grid.*kTransform)(spin == 2 ? Spin::kTwo : Spin::kZero, values, basis,
                                                all_pass(lmax))) {
    outputs.emplace_back(std::move(output));
  }
  return outputs;
}

inline void bind_grid(nb::module_& module) {
  nb::class_<GridHandle>(module, "Grid")
      .def_static("healpix", [](int nside) { return GridHandle{healpix_grid(nside)}; })
      .def_static("flat",
                  [](int rows, int columns, double arcmin) {
                    return GridHandle{flat_grid(rows, columns, arcmin)};
                  })
      .def("analyse", &transformed<&Grid::analyse>, WithoutGil())
      .def("synthesise", &transformed<&Grid::synthesise>, WithoutGil())
      .def("pixel_window",
           [](const GridHandle& self, int lmax) { return self.grid->pixel_window(lmax); })
      .def_prop_ro("pixel_size", [](const GridHandle& self) { return self.grid->pixel_size(); })
      .def("__str__", [](const GridHandle& self) { return self.grid->describe(); })
      .def_prop_ro("nside",
                   [](const GridHandle& self) {
                     const auto* sphere = dynamic_cast<const SphereGrid*>(self.grid.get());
                     return sphere == nullptr ? 0 : sphere->nside();
                   })
      .def_prop_ro("curved", [](const GridHandle& self) { return self.grid->curved(); })
      .def_prop_ro("size", [](const GridHandle& self) { return self.grid->size(); })
      .def_prop_ro("weights",
                   [](const GridHandle& self) {  // of each ring's pixels in analysis
                     std::vector<double> weights;
                     for (const Ring& ring : self.grid->rings()) {
                       weights.push_back(ring.area * ring.quadrature);
                     }
                     return weights;
                   })
      .def_prop_ro("rings", [](const GridHandle& self) {
        std::vector<std::array<double, 4>> rings;
        for (const Ring& ring : self.grid->rings()) {
          rings.push_back({ring.y, ring.x0, ring.dx, static_cast<double>(ring.count)});
        }
        return rings;
      });
  nb::class_<Placement>(module, "Placement")
      .def_static("of_image", &place_image)
      .def("require_same_place", &require_same_place)
      .def("require_flat_enough", &require_flat_enough)
      .def(
          "refer_to_axes",
          [](const Placement& self, std::optional<bool> flat_pol, const Pixels& q,
             const Pixels& u) {
            if (!self.bearings || flat_pol == true) return std::pair(q, u);
            const auto copy = [&](const Pixels& pixels) {
              const MapView values = fitted_to({self.grid}, pixels).values;
              return Map(values.begin(), values.end());
            };
            std::array maps = {copy(q), copy(u)};
            refer_to_axes(self, flat_pol, maps[0], maps[1]);
            return std::pair(Pixels(std::move(maps[0])), Pixels(std::move(maps[1])));
          },
          nb::arg().none(), nb::arg(), nb::arg())
      .def_prop_ro("grid", [](const Placement& self) { return GridHandle{self.grid}; })
      .def_prop_ro("frame", [](const Placement& self) { return name_of(self.frame); });
}

inline void bind_channel(nb::module_& module) {
  nb::class_<Bandpass>(module, "Bandpass")
      .def(nb::init<double>())
      .def_static("of_table", [](const std::vector<double>& ghz,
                                 const std::vector<double>& response, double nominal_ghz,
                                 const std::string& weighting, const std::string& instrument) {
        BandpassOrigin origin;
        if (!weighting.empty()) origin.weighting = parse<Weighting>(weighting);
        if (!instrument.empty()) origin.survey = parse<Survey>(instrument);
        return weighted_bandpass(ghz, response, nominal_ghz, origin);
      });
  nb::class_<Beam>(module, "Beam")
      .def(nb::init<double>())
      .def(nb::init<std::vector<double>, std::vector<double>>())
      .def_prop_ro("fwhm_arcmin", &Beam::fwhm_arcmin);
  nb::class_<Stokes>(module, "Stokes")
      .def(nb::init<Pixels, Pixels, Pixels>(), nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def_ro("t", &Stokes::t)
      .def_ro("q", &Stokes::q)
      .def_ro("u", &Stokes::u);
  nb::class_<Channel>(module, "Channel")
      .def("__init__", [](Channel* self) { new (self) Channel(); })
      .def_rw("name", &Channel::name)
      .def_rw("bandpass", &Channel::bandpass)
      .def_rw("beam", &Channel::beam)
      .def_rw("gain_error", &Channel::gain_error)
      .def_rw("beam_error", &Channel::beam_error)
      .def_rw("is_template", &Channel::is_template)
      .def_rw("maps", &Channel::maps)
      .def_rw("splits", &Channel::splits)
      .def_rw("mask", &Channel::mask)
      .def_rw("hits", &Channel::hits)
      .def_rw("transfer", &Channel::transfer)
      .def_rw("fourier_cut", &Channel::fourier_cut)
      .def_rw("has_pixel_window", &Channel::has_pixel_window)
      .def_ro("to_uk", &Channel::to_uk)
      .def_prop_ro("freq_ghz", [](const Channel& self) { return self.bandpass.nominal_ghz(); })
      .def_prop_ro("grid", [](const Channel& self) { return GridHandle{self.grid}; })
      .def("copy", [](const Channel& self) { return self; })
      .def("set_unit", [](Channel& self,
                          const std::string& unit) { self.to_uk = to_uk_cmb(unit, self.bandpass); })
      .def("place", [](Channel& self, const GridHandle& handle, const std::string& frame) {
        self.grid = handle.grid;
        self.frame = parse<Frame>(frame);
      });
}

inline void bind_sky(nb::module_& module) {
  nb::class_<Layer>(module, "Layer")
      .def("__init__",
           [](Layer* self, const GridHandle& handle, const std::string& frame,
              const Pixels& pixels) {
             new (self) Layer{handle.grid, parse<Frame>(frame), fitted_to(handle, pixels)};
           })
      .def_ro("values", &Layer::pixels)
      .def("check_footprint", &check_footprint);
  module.attr("MAX_SPLITS") = kMaxSplits;
  module.attr("UNSEEN_BELOW") = kUnseenBelow;
  nb::class_<BandChoice>(module, "Bands")
      .def(nb::init<std::vector<double>, std::vector<double>, std::vector<double>,
                    std::vector<double>>());
  nb::class_<Sky>(module, "Sky")
      .def("__init__",
           [](Sky* self, const std::vector<Channel>& channels, const std::string& frame) {
             const Frame parsed = parse<Frame>(frame);
             new (self) Sky();
             self->channels = channels;
             self->frame = parsed;
           })
      .def_prop_ro("channels", [](const Sky& self) { return self.channels; })
      .def("with_maps",
           [](Sky sky, const std::vector<Stokes>& maps) {
             for (size_t i = 0; i < sky.channels.size(); ++i) {
               sky.channels[i].maps = i < maps.size() ? maps[i] : Stokes();
               sky.channels[i].splits.clear();
             }
             return sky;
           })
      .def_rw("beam", &Sky::beam)
      .def_rw("lmax", &Sky::lmax)
      .def_rw("taper_width", &Sky::taper_width)
      .def_rw("mask", &Sky::mask)
      .def_rw("inpaint", &Sky::inpaint)
      .def_rw("regions", &Sky::regions)
      .def_rw("hits", &Sky::hits)
      .def_rw("bands", &Sky::bands)
      .def_prop_ro("finest", [](const Sky& self) { return &self.finest() - self.channels.data(); })
      .def("response",
           [](const Sky& self, const std::string& spectrum) {
             return to_list(self.response(Spectrum(spectrum)));
           })
      .def(
          "check",
          [](const Sky& self, const std::string& field) {
            self.check(parse<Field>(field));
            check_levels(self, parse<Field>(field));
            check_masks(self, parse<Field>(field));
          },
          WithoutGil())
      .def("flatten_small_car", &flatten_small_car, WithoutGil())
      .def(
          "inject",
          [](const Sky& self, const std::string& target, const std::string& field,
             const Window& beam, double rms, int seed) {
            return inject(self, Spectrum(target), parse<Field>(field), beam, rms, seed);
          },
          WithoutGil());
  const auto parts = [](SkyFile file) {
    return std::tuple(std::move(file.sky), file.wcs_cards, file.files);
  };
  module.def(
      "read_sky",
      [=](const Path& path, const std::string& field, bool temperature) {
        return parts(read_sky(path, parse<Field>(field),
                              temperature ? Reading::kWithTemperature : Reading::kField));
      },
      WithoutGil());
  module.def(
      "read_pyilc_sky",
      [=](const Path& path, bool textbook) {
        const PyilcFile config = read_pyilc(path, textbook);
        return parts(read_sky(config, !config.other_sky.is_null()));
      },
      WithoutGil());
}

/// A patch as its sky and its true maps.
inline std::pair<Sky, std::map<std::string, Pixels>> unpack(Patch patch) {
  std::map<std::string, Pixels> truth;
  for (auto& [name, map] : patch.truth) truth[name] = Pixels(std::move(map));
  return {std::move(patch.sky), truth};
}

inline void bind_patches(nb::module_& module) {
  nb::class_<PatchSet>(module, "PatchSet")
      .def("__len__", &PatchSet::size)
      .def(
          "patch", [](const PatchSet& self, Index index) { return unpack(self.patch(index)); },
          WithoutGil());
  module.def("open_patch_set", [](const Path& path) { return open_patch_set(path, true); });
  module.def("patch_set_files", &patch_set_files);
  nb::class_<Simulation>(module, "Simulation")
      .def_static(
          "read", [](const Path& toml) { return read_simulation(toml); }, WithoutGil())
      .def_ro("nside", &Simulation::nside)
      .def("patches", &simulate_patches, WithoutGil())
      .def(
          "sphere", [](const Simulation& self) { return unpack(simulate_sphere(self)); },
          WithoutGil());
}

}  // namespace skysift::python
