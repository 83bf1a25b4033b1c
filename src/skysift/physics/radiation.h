#pragma once

#include <cmath>

namespace skysift {

inline constexpr double kCmbKelvin = 2.7255;
inline constexpr double kKelvinPerGhz = 0.04799243073;  ///< h / k

/// x = h nu / k T_CMB.
inline double photon_energy(double ghz) { return kKelvinPerGhz * ghz / kCmbKelvin; }

/// The intensity of 1 uK_RJ, 2 k nu^2 / c^2, in Jy/sr.
inline double jy_sr_per_uk_rj(double ghz) { return 0.03072358374 * ghz * ghz; }

/// The intensity of 1 uK_CMB, dB/dT, in Jy/sr.
inline double jy_sr_per_uk_cmb(double ghz) {
  const double half = photon_energy(ghz) / 2;
  const double ratio = half / std::sinh(half);
  return jy_sr_per_uk_rj(ghz) * ratio * ratio;
}

}  // namespace skysift
