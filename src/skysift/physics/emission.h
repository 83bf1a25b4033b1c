#pragma once

#include "skysift/core/quadrature.h"
#include "skysift/core/types.h"
#include "skysift/physics/bandpass.h"

namespace skysift {

/// A bandpass as at most two frequencies, with weights that take Jy/sr to uK_CMB. This Gaussian
/// quadrature is exact for cubics, which is ample for foregrounds.
using Band = std::vector<Node>;
Band compress(const Bandpass& bandpass);

/// How a foreground that is 1 uK_CMB at a pivot frequency varies with frequency. `Number` is a
/// double for one spectrum, or an array for those of many pixels or sources. Indices are those of
/// the Rayleigh-Jeans temperature.
template <class Number>
class BasicEmission {
 public:
  using Values = Number;

  /// The index runs as beta + curvature ln(nu / pivot).
  static BasicEmission power_law(double pivot_ghz, Values beta, double curvature = 0);
  static BasicEmission modified_black_body(double pivot_ghz, const Values& beta,
                                           const Values& kelvin);

  /// Spinning dust: an intensity that is a Gaussian in ln(nu).
  static BasicEmission log_normal(double pivot_ghz, const Values& peak_ghz, double width);

  /// The intensity in Jy/sr.
  Values operator()(double ghz) const { return in({{ghz, 1}}); }

  /// What a channel reads, in uK_CMB.
  Values in(const Band& band) const;

 private:
  // With x = ln(nu / pivot), the intensity is exp(index x + curvature x^2), over Planck's
  // denominator if the emission is thermal.
  double pivot_ghz_ = 0;
  Values index_ = {};
  double curvature_ = 0;
  bool thermal_ = false;
  Values per_ghz_ = {};  // h / kT
  Values at_pivot_ = {};
};

/// One spectrum, which serves as an Intensity.
using EmissionLaw = BasicEmission<double>;

/// The spectra of many pixels or sources.
using Emission = BasicEmission<Eigen::ArrayXf>;

}  // namespace skysift
