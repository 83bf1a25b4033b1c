#pragma once

#include "skysift/linear/prepared_sky.h"
#include "skysift/spectral/fields.h"

namespace skysift {

/// The spectral parameters of dust and synchrotron, fitted to each pixel's signal-free Q and U.
///
/// Without noise, weights can null the emitters and their first moments, and what they leave is of
/// second order in the parameters. Each pixel then measures those on its own, and the fit predicts
/// the residual. The prediction is only a template, whose amount the ILC decides.
class PixelFit {
 public:
  /// Whether a pixel's Q and U hold more numbers than the fit has unknowns.
  static bool suits(const PreparedSky& sky);

  /// Gives up once the misfit is plainly going to stay above `most_misfit`, and then has no
  /// residual to give.
  explicit PixelFit(const PreparedSky& sky,
                    double most_misfit = std::numeric_limits<double>::infinity());

  /// The residual in the field that is asked for, of this sky or of another prepared alike. With
  /// the parameters frozen, that is linear in the sky's signal-free maps.
  Modes residual(const PreparedSky& sky) const;

  /// The typical rms of what the fit leaves of a pixel, over that of its signal-free maps.
  double misfit() const { return misfit_; }

 private:
  Space space_;
  std::vector<Index> used_;  // channels
  Fields weights_;           // pixels x channels used
  double misfit_ = 0;
};

}  // namespace skysift
