#include "skysift/methods/library.h"

#include "skysift/physics/emission.h"

namespace skysift {
namespace {

std::vector<Intensity> emission_laws(bool polarized) {
  std::vector<Intensity> laws;
  // The CIB is dust seen through a redshift, so it looks colder.
  for (const double kelvin : polarized ? std::vector{15, 20, 25} : std::vector{7, 10, 14, 19, 25}) {
    for (const double beta : {1.2, 1.4, 1.6, 1.8, 2.0})
      laws.emplace_back(EmissionLaw::modified_black_body(353, beta, kelvin));
  }
  for (const double index : {-3.4, -3.1, -2.8, -2.5, -2.14, -1.8}) {
    if (polarized && index > -2.5) break;
    laws.emplace_back(EmissionLaw::power_law(30, index));
  }
  if (polarized) return laws;
  for (const double peak : {20, 28}) laws.emplace_back(EmissionLaw::log_normal(peak, peak, 0.5));
  return laws;
}

/// The first three lines of CO, in the ratios that bands of about 30% width show.
double carbon_monoxide(double ghz) {
  for (const auto& [line, share] : {std::pair(115.3, 1.0), {230.5, 1.9}, {345.8, 3.4}}) {
    if (std::abs(line / ghz - 1) < 0.16) return share;
  }
  return 0;
}

}  // namespace

Vector spectral_doubt(const Plan& plan) {
  Vector doubt = Vector::Zero(plan.channels);
  for (int i = 0; i < plan.channels; ++i) {
    if (!plan.bandpasses[i]) continue;
    // Near its peak, dust departs from any modified black body, and the CMB no longer calibrates.
    const double far_infrared = std::pow(std::min(1.0, plan.bandpasses[i]->nominal_ghz() / 700), 3);
    doubt[i] = std::hypot(plan.gain_error[i], 0.001 + 0.05 * far_infrared);
  }
  return doubt;
}

Library make_library(const Plan& plan, bool polarized) {
  const std::vector<Intensity> laws = emission_laws(polarized);
  const Index n = plan.channels;
  Matrix all = Matrix::Zero(n, count(laws) + 3);
  Library library{{}, spectral_doubt(plan)};
  for (Index i = 0; i < n; ++i) {
    if (!plan.bandpasses[i]) continue;
    const Bandpass& bandpass = *plan.bandpasses[i];
    for (int k = 0; k < count(laws); ++k) all(i, k) = bandpass.uk_cmb(laws[k]);
    all(i, count(laws)) = 1;
    if (polarized) continue;
    all.row(i).tail(2) << Spectrum("y").response({bandpass})[0],
        carbon_monoxide(bandpass.nominal_ghz());
  }
  const Vector target = plan.shared[0].response.head(n).normalized();
  std::vector<Index> kept;
  for (Index k = 0; k < all.cols(); ++k) {
    all.col(k).normalize();
    if (!all.col(k).isZero(0) && std::abs(all.col(k).dot(target)) < 0.999) kept.push_back(k);
  }
  library.spectra = all(Eigen::placeholders::all, kept);
  return library;
}

}  // namespace skysift
