#pragma once

#include "skysift/jobs/gnilc.h"
#include "skysift/python/convert.h"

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
        Foregrounds found = gnilc(sky, GnilcOptions::from_json(options), nuisance);
        return std::pair(std::move(found.maps), std::move(found.components));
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

}  // namespace skysift::python
