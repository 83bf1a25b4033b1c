#pragma once

#include "skysift/core/quadrature.h"
#include "skysift/core/types.h"
#include "skysift/physics/bandpass.h"

namespace skysift {

/// A bandpass as at most two frequencies, with weights that take Jy/sr to uK_CMB. This Gaussian
/// quadrature is exact for cubics, which is ample for foregrounds.
using Band = std::vector<Node>;
Band compress(const Bandpass& bandpass);

/// The spectra of many pixels or sources, each 1 uK_CMB at a pivot frequency. Indices are those of
/// the Rayleigh-Jeans temperature.
class Emission {
 public:
  using Values = Eigen::ArrayXf;

  /// The index runs as beta + curvature ln(nu / pivot).
  static Emission power_law(double pivot_ghz, Values beta, double curvature = 0);
  static Emission modified_black_body(double pivot_ghz, const Values& beta, const Values& kelvin);

  /// Spinning dust: an intensity that is a Gaussian in ln(nu).
  static Emission log_normal(double pivot_ghz, const Values& peak_ghz, double width);

  /// What a channel reads from each, in uK_CMB.
  Values in(const Band& band) const;

 private:
  // With x = ln(nu / pivot), the intensity is exp(index x + curvature x^2), over Planck's
  // denominator if there is a temperature.
  double pivot_ghz_ = 0;
  Values index_;
  double curvature_ = 0;
  Values per_ghz_;  // h / kT
  Values at_pivot_;
};

}  // namespace skysift
