#pragma once

#include <map>
#include <string>
#include <vector>

#include "skysift/sky/sky.h"

namespace skysift {

/// A separated component.
struct Estimate {
  GridPtr grid;
  Frame frame = Frame::kUnknown;
  Field field = Field::kT;
  std::string unit;

  /// One map, or Q and U; NaN where there is no answer.
  std::vector<Map> maps;

  /// The beam that the maps really have, with any cut or taper, but without the pixel window.
  Window beam;
  double beam_arcmin = 0;

  /// Maps that explain the estimate: "correction", after a network.
  std::map<std::string, Map> extras;

  /// What the fit found: weights by band, sensitivities, the guard's findings.
  Json findings = Json::object();
};

}  // namespace skysift
