#pragma once

#include "skysift/physics/emission.h"
#include "skysift/simulate/assign.h"
#include "skysift/simulate/canvas.h"
#include "skysift/simulate/parameters.h"

namespace skysift {

/// One sky while its foregrounds are added up. Temperature and polarization are separate scenes,
/// which describe the same sky because they draw from the same streams.
struct Scene {
  const Canvas& canvas;
  const std::vector<Band>& bands;
  bool polarized;
  Random random;
  Draw parameters;

  /// What each channel would see without a beam, in uK_CMB.
  std::vector<Planes> channels = {};

  /// Scalar fields that are made as modes and can stay so, with each channel's response to them.
  std::vector<std::pair<Modes, Emission::Values>> fields = {};

  float operator[](const std::string& name) const {
    return static_cast<float>(parameters.at(name));
  }

  /// Adds maps at the pivot frequency. `emission(first, count)` has one spectrum, or one for each
  /// of those pixels.
  void add(const Planes& maps, const std::function<Emission(Index, Index)>& emission) {
    parallel_blocks(canvas.size(), [&](Index begin, Index end) {
      const Emission spectra = emission(begin, end - begin);
      for (size_t i = 0; i < bands.size(); ++i) {
        const Emission::Values response = spectra.in(bands[i]);
        for (size_t p = 0; p < maps.size(); ++p) {
          auto sum = array(channels[i][p]).segment(begin, end - begin);
          const auto part = array(maps[p]).segment(begin, end - begin);
          if (response.size() == 1) {
            sum += part * response[0];
          } else {
            sum += part * response;
          }
        }
      }
    });
  }
};

inline Emission::Values one_value(double value) {
  return Emission::Values::Constant(1, static_cast<float>(value));
}

}  // namespace skysift
