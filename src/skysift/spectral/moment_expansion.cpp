#include "skysift/spectral/moment_expansion.h"

#include "skysift/physics/emission.h"

namespace skysift {

Vector emitter_spectrum(const Plan& plan, int emitter, const Eigen::Vector3d& change) {
  const double beta = 1.55 + 0.04 * change[0];
  const double kelvin = 20 * std::exp(0.1 * change[1]);
  const double index = -3 + 0.06 * change[2];
  const Intensity law = emitter == 0 ? EmissionLaw::modified_black_body(353, beta, kelvin)
                                     : EmissionLaw::power_law(30, index);
  Vector spectrum = Vector::Zero(plan.channels);
  for (int i = 0; i < plan.channels; ++i) {
    if (plan.bandpasses[i]) spectrum[i] = plan.bandpasses[i]->uk_cmb(law);
  }
  return spectrum;
}

MomentExpansion::MomentExpansion(const Plan& plan, const Matrix& pivots,
                                 const Eigen::Matrix3d& axes)
    : spectra(plan.channels, kEmitters),
      first(plan.channels, kParameters),
      second(plan.channels, kPairs.size()) {
  const auto at = [&](int emitter, const Eigen::Vector3d& change) -> Vector {
    const Vector spectrum = emitter_spectrum(plan, emitter, change);
    return spectrum / (pivots.size() == 0 ? spectrum.norm() : pivots.col(emitter).dot(spectrum));
  };
  // Differences over one rms fit the range that matters better than derivatives would.
  for (int emitter = 0; emitter < kEmitters; ++emitter)
    spectra.col(emitter) = at(emitter, Eigen::Vector3d::Zero());
  for (int k = 0; k < kParameters; ++k)
    first.col(k) = (at(kEmitterOf.at(k), axes.col(k)) - at(kEmitterOf.at(k), -axes.col(k))) / 2;
  for (int pair = 0; pair < count(kPairs); ++pair) {
    const auto [k, l] = kPairs.at(pair);
    const auto even = [&](const Eigen::Vector3d& step) -> Vector {
      return at(kEmitterOf.at(k), step / 2) + at(kEmitterOf.at(k), -step / 2);
    };
    second.col(pair) =
        (even(axes.col(k) + axes.col(l)) - even(axes.col(k) - axes.col(l))) / (k == l ? 2 : 1);
  }
}

}  // namespace skysift
