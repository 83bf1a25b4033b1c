#pragma once

#include "skysift/analysis/mock_sky.h"
#include "skysift/analysis/scan.h"
#include "skysift/analysis/stacking.h"
#include "skysift/io/fits_output.h"
#include "skysift/jobs/gnilc.h"
#include "skysift/jobs/scan.h"
#include "skysift/python/bind_sky.h"

namespace skysift::python {

inline void bind_gnilc(nb::module_& module) {
  module.def(
      "write_foregrounds",
      [](const Path& folder, std::map<int, Estimate> maps, Estimate components,
         const std::vector<std::string>& wcs_cards, const Json& settings,
         const std::vector<Path>& inputs) {
        write_foregrounds(folder, {std::move(maps), std::move(components)}, wcs_cards, settings,
                          inputs);
      },
      WithoutGil());
  module.def(
      "gnilc",
      [](const Sky& sky, const Json& options, const Sky* nuisance) {
        const GnilcOptions settled = GnilcOptions::from_json(options);
        Foregrounds found = gnilc(sky, settled, nuisance);
        return std::tuple(std::move(found.maps), std::move(found.components), settled.to_json());
      },
      nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def(
      "gnilc_files",
      [](const Path& sky, const Path& folder, const Json& options,
         const std::optional<Path>& nuisance) {
        run_gnilc({sky, folder, options, nuisance.value_or(Path())});
      },
      WithoutGil());
}

inline void bind_scan(nb::module_& module) {
  module.def(
      "scan",
      [](const Sky& sky, const Json& options, const Json& vary) {
        std::vector<std::pair<Estimate, Record>> steps;
        for (Separation& step : scan(sky, IlcOptions::from_json(options), vary))
          steps.emplace_back(std::move(step.estimate), step.solution.to_record());
        return steps;
      },
      WithoutGil());
  module.def(
      "scan_files",
      [](const Path& sky, const Path& folder, const Json& options, const Json& vary,
         bool save_weights) { run_scan({sky, folder, options, vary, save_weights}); },
      WithoutGil());
}

inline void bind_stacking(nb::module_& module) {
  using Numbers = std::vector<double>;
  const auto points = [](const std::vector<std::array<double, 2>>& pairs) {
    std::vector<Point> places;
    for (const auto& [y, x] : pairs) places.push_back({y, x});
    return places;
  };
  const auto vector = [](const Numbers& list) -> Vector {
    return Vector::Map(list.data(), count(list));
  };
  module.def("read_estimate", &read_estimate, WithoutGil());
  module.def(
      "ring_means",
      [=](const Estimate& map, const std::vector<std::array<double, 2>>& places, double step,
          int rings) { return to_list(ring_means(map, points(places), step, rings).reshaped()); },
      WithoutGil());
  module.def(
      "mean_stamp",
      [=](const Estimate& map, const std::vector<std::array<double, 2>>& places,
          const Numbers& levels, double step, int reach) {
        return to_list(mean_stamp(map, points(places), vector(levels), step, reach).reshaped());
      },
      WithoutGil());
  module.def(
      "filtered",
      [=](const Estimate& map, const Numbers& ell, const Numbers& response) {
        return filtered(map, vector(ell), vector(response));
      },
      WithoutGil());
}

inline void bind_simulations(nb::module_& module) {
  nb::class_<Replay>(module, "Replay")
      .def("__init__", [](Replay* self,
                          const Record& saved) { new (self) Replay(Solution::from_record(saved)); })
      .def("apply", &Replay::apply, WithoutGil());
  nb::class_<Random>(module, "Random")
      .def("__init__", [](Random* self, uint64_t seed, uint64_t index, const std::string& part) {
        new (self) Random(Random(seed).stream(index).stream(part));
      });
  nb::class_<MockSky>(module, "MockSky")
      .def(nb::init<Sky, Record, Window, std::vector<double>, bool>(), WithoutGil())
      .def_prop_ro("data", &MockSky::data)
      .def_prop_ro("weights", &MockSky::weights)
      .def(
          "signal",
          [](const MockSky& self, const Random& random, const std::vector<Window>& spectra) {
            auto [sky, maps] = self.signal(random, spectra);
            std::vector<Pixels> truth;
            for (Map& map : maps) truth.emplace_back(std::move(map));
            return std::pair(std::move(sky), std::move(truth));
          },
          WithoutGil())
      .def("noise", &MockSky::noise, WithoutGil())
      .def("foregrounds", &MockSky::foregrounds, WithoutGil());
}

}  // namespace skysift::python
