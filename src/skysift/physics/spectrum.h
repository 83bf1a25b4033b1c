#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "skysift/core/types.h"
#include "skysift/physics/bandpass.h"

namespace skysift {

/// A component of the sky, known by how it varies with frequency.
class Spectrum {
 public:
  /// Reads NAME, NAME:KEY=VALUE,... (as in "cib:beta=1.7,T=11"), or one response for each channel
  /// in uK_CMB (as in "1,0.5,0,-2"). docs/ilc.md lists the names and their parameters.
  explicit Spectrum(std::string_view text = "cmb");

  /// The name alone; "custom" for a list of responses.
  const std::string& name() const { return name_; }

  /// The name with every parameter; reads back as the same spectrum.
  std::string text() const;

  /// The unit of the component's amplitude; empty where it has none.
  std::string unit() const;

  /// Each channel's response, in uK_CMB for a unit amplitude.
  Vector response(const std::vector<Bandpass>& bandpasses) const;

 private:
  Intensity intensity() const;

  std::string name_;
  std::map<std::string, double> parameters_;
  std::vector<double> custom_;
};

}  // namespace skysift
