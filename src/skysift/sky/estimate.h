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

  /// Whether the maps are means over their pixels, and so have the grid's pixel window too.
  bool has_pixel_window = true;

  /// The sky's mask, with 0 in painted holes and where there is no answer; empty if all are 1.
  Map mask = {};

  /// Where the channels have splits: each split's estimate, a draw of the noise in `maps`, and that
  /// noise's variance in each pixel. Each is like `maps`.
  std::vector<std::vector<Map>> splits = {};
  std::vector<Map> noise = {};
  std::vector<Map> variance = {};

  /// For E or B: a signal-free template of the foregrounds that are left in each split; and a
  /// noisier one that allows for more of their variation, where the channels can give both.
  std::vector<Map> residuals = {};
  std::vector<Map> cautious = {};

  /// With those, for B: the square of what typical changes of the foregrounds' spectra would leave.
  Map brightness = {};
};

}  // namespace skysift
