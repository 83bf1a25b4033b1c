#pragma once

#include "skysift/spectral/fields.h"
#include "skysift/spectral/moment_expansion.h"

namespace skysift {

/// The Wiener filter for maps of the spectral parameters.
///
/// Each parameter times its emitter's Q and U is a *moment*. The data are white polarized fields,
/// one for each parameter, which hold a mixture of the moments. The parameters are Gaussian fields
/// with more variance in each octave than in the next finer.
class ParameterFilter {
 public:
  /// `amplitudes` are the emitters' modes. `response` takes the moments to the data, whose noise
  /// has the inverse variance `weight` in each pixel.
  ParameterFilter(Space space, const Fields& amplitudes, Mixing response, Eigen::ArrayXf weight);

  /// Measures how much each emitter's spectrum varies, and takes that as the prior.
  void measure_scatter(const Fields& data);

  /// The rms of each parameter, in units of its usual one.
  const Eigen::Vector3f& scatter() const { return scatter_; }

  /// The maps of the parameters. They are linear in the data, to the solver's 1%.
  Fields parameters(const Fields& data) const;

  /// The modes of the moments of these maps of the parameters.
  Fields moments(const Fields& parameters) const;

 private:
  /// An octave of the parameters' scales, and how well the data measure it in each place.
  struct Octave {
    Space space;
    Window window;
    Fields curvature;  ///< of chi-square, at the usual scatter
  };

  // The unknowns are the parameters' modes over their prior rms.
  Fields to_parameters(const Fields& unknowns) const;
  Fields weighted(const Fields& data) const;
  Fields pull(const Fields& weighted, bool turned = false) const;
  Fields curvature(const Fields& unknowns) const;
  Fields precondition(const Fields& unknowns) const;
  Fields draw_unknowns() const;

  Space space_;
  Fields amplitudes_;  // maps
  Mixing response_;
  Mixing transposed_;
  Eigen::ArrayXf weight_;
  Window prior_;
  std::vector<Octave> octaves_;
  Eigen::Vector3f scatter_ = Eigen::Vector3f::Ones();
};

}  // namespace skysift
