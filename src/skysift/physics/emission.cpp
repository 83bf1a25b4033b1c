#include "skysift/physics/emission.h"

#include "skysift/core/error.h"
#include "skysift/physics/radiation.h"

namespace skysift {
namespace {

// In single precision, limits keep clear of overflow and of subnormal numbers, which are slow.
double exponential(double x) { return std::exp(x); }
double planck_denominator(double x) { return std::expm1(x); }

template <class Floats>
auto exponential(const Eigen::ArrayBase<Floats>& x) {
  return x.max(-30.0F).exp();
}

template <class Floats>
auto planck_denominator(const Eigen::ArrayBase<Floats>& x) {
  return x.min(80.0F).exp() - 1;
}

}  // namespace

Band compress(const Bandpass& bandpass) {
  const double nominal = bandpass.nominal_ghz();
  const double to_uk = bandpass.uk_cmb([](double) { return 1.0; });
  if (bandpass.ghz().size() == 1) return {{bandpass.ghz()[0], to_uk}};
  // Measured tables have faint tails far from the band, which would swamp the moments.
  const auto moment = [&](double about, int order) {
    double sum = 0;
    for (size_t i = 0; i < bandpass.ghz().size(); ++i) {
      const double ghz = bandpass.ghz()[i];
      if (ghz < nominal / 3 || ghz > 2 * nominal) continue;
      sum += bandpass.weights()[i] * std::pow(ghz - about, order);
    }
    return sum;
  };
  const double total = moment(0, 0);
  if (!(total > 0.5)) refuse("most of the bandpass lies far from {:g} GHz", nominal);
  const double mean = moment(0, 1) / total;
  const double variance = moment(mean, 2) / total;
  if (variance < 1e-9 * square(mean)) return {{mean, to_uk}};
  const double lean = moment(mean, 3) / total / (2 * variance);
  const double reach = std::sqrt(variance + square(lean));
  if (mean + lean - reach <= 0) return {{mean, to_uk}};  // negative weights can do this
  const double weight = total * to_uk / (2 * reach);
  return {{mean + lean - reach, weight * (reach + lean)},
          {mean + lean + reach, weight * (reach - lean)}};
}

template <class Number>
auto BasicEmission<Number>::power_law(double pivot_ghz, Values beta, double curvature)
    -> BasicEmission {
  BasicEmission result;
  result.pivot_ghz_ = pivot_ghz;
  result.index_ = std::move(beta);
  result.index_ += 2;
  result.curvature_ = curvature;
  return result;
}

template <class Number>
auto BasicEmission<Number>::modified_black_body(double pivot_ghz, const Values& beta,
                                                const Values& kelvin) -> BasicEmission {
  BasicEmission result = power_law(pivot_ghz, beta + 1);
  result.thermal_ = true;
  result.per_ghz_ = kKelvinPerGhz / kelvin;
  result.at_pivot_ = planck_denominator(result.per_ghz_ * pivot_ghz);
  return result;
}

template <class Number>
auto BasicEmission<Number>::log_normal(double pivot_ghz, const Values& peak_ghz, double width)
    -> BasicEmission {
  using std::log;
  const double sharpness = 1 / square(width);
  return power_law(pivot_ghz, log(peak_ghz / pivot_ghz) * sharpness - 2, -sharpness / 2);
}

template <class Number>
Number BasicEmission<Number>::in(const Band& band) const {
  Values sum = 0 * index_;
  for (const Node& node : band) {
    const double x = std::log(node.x / pivot_ghz_);
    const double offset = curvature_ * x * x + std::log(node.weight * jy_sr_per_uk_cmb(pivot_ghz_));
    const auto power_law = exponential(index_ * x + offset);
    if (thermal_) {
      sum += power_law * at_pivot_ / planck_denominator(per_ghz_ * node.x);
    } else {
      sum += power_law;
    }
  }
  return sum;
}

template class BasicEmission<double>;
template class BasicEmission<Eigen::ArrayXf>;

}  // namespace skysift
