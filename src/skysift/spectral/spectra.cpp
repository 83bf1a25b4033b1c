#include "skysift/spectral/spectra.h"

namespace skysift {

Spectra::Spectra(const PreparedSky& sky, bool noisy) {
  // What a noiseless sky's simulation misses can pass for noise, so the misfit has the last word.
  constexpr double kNoiseless = 1e-4;
  const double most = noisy ? kNoiseless : std::numeric_limits<double>::infinity();
  if (PixelFit::suits(sky)) {
    auto fit = std::make_shared<const PixelFit>(sky, most);
    if (fit->misfit() <= most) by_pixel_ = std::move(fit);
  }
  if (!by_pixel_ && noisy && SpectralFit::suits(sky)) smooth_ = std::make_shared<SpectralFit>(sky);
}

Spectra::Spectra(const PreparedSky& sky, const Json& choices) {
  if (choices.value("spectral_fit", false)) {
    // Weights of format version 2 do not have this key.
    const bool once = choices.value("spectral_filters_once", false);
    smooth_ = std::make_shared<SpectralFit>(
        sky, once ? SpectralFit::Filters::kOnce : SpectralFit::Filters::kEachRound);
  }
  if (choices.value("pixel_fit", false)) by_pixel_ = std::make_shared<PixelFit>(sky);
}

void Spectra::subtract_from(PreparedSky& sky) const {
  if (smooth_) smooth_->subtract_from(sky);
}

void Spectra::offer_to(PreparedSky& sky) const {
  if (by_pixel_) sky.add_templates({by_pixel_->residual(sky)}, 1);
}

Json Spectra::choices() const {
  return {{"spectral_fit", smooth_ != nullptr},
          {"spectral_filters_once", smooth_ && smooth_->filters() == SpectralFit::Filters::kOnce},
          {"pixel_fit", by_pixel_ != nullptr}};
}

Json Spectra::findings() const {
  if (smooth_) return {{"spectral_scatter", smooth_->findings()}};
  if (by_pixel_) return {{"spectral_misfit", by_pixel_->misfit()}};
  return Json::object();
}

}  // namespace skysift
