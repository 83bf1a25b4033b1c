#pragma once

#include <memory>

#include "skysift/spectral/pixel_fit.h"
#include "skysift/spectral/spectral_fit.h"

namespace skysift {

/// Whichever fit of the foregrounds' spectra suits a sky, if any does. Copies share the fit.
class Spectra {
 public:
  Spectra() = default;

  /// Fits each pixel on its own. A sky that is said to be `noisy` gets smooth maps of the
  /// parameters instead, unless that fit shows that it is not.
  Spectra(const PreparedSky& sky, bool noisy);

  /// Fits a sky in the way that saved `choices` name.
  Spectra(const PreparedSky& sky, const Json& choices);

  /// The two steps that apply the fit to this sky, or to another prepared alike. The first comes
  /// before a network sees the channels, and the second gives the guard a template.
  void subtract_from(PreparedSky& sky) const;
  void offer_to(PreparedSky& sky) const;

  Json choices() const;
  Json findings() const;

 private:
  std::shared_ptr<const SpectralFit> smooth_;
  std::shared_ptr<const PixelFit> by_pixel_;
};

}  // namespace skysift
