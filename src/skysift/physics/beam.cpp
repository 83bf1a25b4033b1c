#include "skysift/physics/beam.h"

#include "skysift/core/error.h"
#include "skysift/core/quadrature.h"

namespace skysift {
namespace {

constexpr double kExponentPerFwhm2 = kArcmin * kArcmin / (16 * std::numbers::ln2);

}  // namespace

Beam::Beam(double fwhm_arcmin) : fwhm_arcmin_(fwhm_arcmin) {
  if (!(fwhm_arcmin >= 0 && fwhm_arcmin <= 10800)) {
    refuse("a beam of {:g} arcmin is outside 0 to 10800", fwhm_arcmin);
  }
}

Beam::Beam(std::vector<double> ell, std::vector<double> response)
    : ell_(std::move(ell)), response_(std::move(response)) {
  if (ell_.size() < 2 || ell_.size() != response_.size() ||
      std::ranges::adjacent_find(ell_, std::greater_equal()) != ell_.end()) {
    refuse("a beam needs two or more rows of ell and B_ell, with ell rising");
  }
  // Tables often hold zeros for the monopole and dipole, which they do not measure.
  while (ell_.size() > 2 && ell_.front() < 2 && response_.front() == 0) {
    ell_.erase(ell_.begin());
    response_.erase(response_.begin());
  }
  const double first = response_.front();
  if (!(first > 0)) refuse("the beam's first value must be positive, not {:g}", first);
  // A table that is near 1 is normalised already, at whichever multipole its makers chose.
  if (std::abs(first - 1) > 0.05) {
    for (double& value : response_) value /= first;
  }
  if (const double peak = std::ranges::max(response_); peak > 1.5) {
    refuse("B_ell rises to {:g} times its first value; expected ell, then B_ell", peak);
  }
  size_t i = 1;
  while (i + 1 < ell_.size() && response_[i] > 0.5) ++i;
  const double exponent = -std::log(std::clamp(response_[i], 1e-12, 1.0));
  fwhm_arcmin_ = std::sqrt(exponent / (ell_[i] * (ell_[i] + 1) * kExponentPerFwhm2));
}

double Beam::operator()(double ell) const {
  if (gaussian()) return std::exp(-ell * (ell + 1) * square(fwhm_arcmin_) * kExponentPerFwhm2);
  return ell > ell_.back() ? 0 : interpolate(ell_, response_, ell);
}

Window Beam::window(int lmax) const {
  Window result(lmax + 1);
  for (int ell = 0; ell <= lmax; ++ell) result[ell] = (*this)(ell);
  return result;
}

}  // namespace skysift
