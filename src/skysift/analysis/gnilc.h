#pragma once

#include "skysift/sky/estimate.h"

namespace skysift {

struct GnilcOptions {
  Field field = Field::kT;

  /// Each channel's white noise in uK_CMB arcmin, in place of its splits; empty to use those.
  std::vector<double> depth = {};

  /// The channels to map, each by its name or its frequency in GHz; empty for all.
  std::vector<std::string> channels = {};

  Json to_json() const;
  static GnilcOptions from_json(const Json& json);
};

struct Foregrounds {
  std::map<int, Estimate> maps;  ///< in uK_CMB, by the channel's index

  /// The number of foreground components, with a map for each band among its extras. Its own map
  /// is the greatest number in any band.
  Estimate components;
};

/// Each channel less the CMB and the nuisance, which is its noise and whatever `nuisance` holds: a
/// simulated sky, such as of the CIB. The CMB is that of the default ILC.
Foregrounds gnilc(Sky sky, const GnilcOptions& options, const Sky* nuisance = nullptr);

}  // namespace skysift
