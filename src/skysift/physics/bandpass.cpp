#include "skysift/physics/bandpass.h"

#include <algorithm>
#include <numeric>

#include "skysift/core/error.h"
#include "skysift/physics/radiation.h"

namespace skysift {
namespace {

void check_frequency(double ghz) {
  if (!(ghz >= 0.01 && ghz <= 5000)) {
    refuse("a frequency of {:g} GHz is outside 0.01 to 5000; is it in GHz?", ghz);
  }
}

}  // namespace

Bandpass::Bandpass(double ghz) : ghz_{ghz}, weights_{1}, nominal_ghz_(ghz) { check_frequency(ghz); }

Bandpass::Bandpass(const std::vector<double>& ghz, const std::vector<double>& transmission,
                   double nominal_ghz)
    : nominal_ghz_(nominal_ghz) {
  if (ghz.size() != transmission.size() || ghz.size() < 2) {
    refuse("a bandpass needs two or more rows of frequency and transmission");
  }
  std::vector<std::pair<double, double>> rows;
  for (size_t i = 0; i < ghz.size(); ++i) rows.emplace_back(ghz[i], transmission[i]);
  std::ranges::sort(rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    const double below = rows[i == 0 ? 0 : i - 1].first;
    const double above = rows[std::min(i + 1, rows.size() - 1)].first;
    if (rows[i].first <= 0 || rows[i].second == 0) continue;
    ghz_.push_back(rows[i].first);
    weights_.push_back(rows[i].second * (above - below));
  }
  const double total = std::reduce(weights_.begin(), weights_.end());
  if (!(total > 0)) refuse("the bandpass lets nothing through; is it in dB?");
  for (double& weight : weights_) weight /= total;
  const double mean = average([](double nu) { return nu; });
  check_frequency(mean);
  if (nominal_ghz_ == 0) nominal_ghz_ = mean;
  if (!(mean < 2 * nominal_ghz_ && nominal_ghz_ < 2 * mean)) {
    refuse("the bandpass is centred on {:g} GHz, but freq_ghz is {:g}", mean, nominal_ghz_);
  }
}

Bandpass Bandpass::from_weights(std::vector<double> ghz, std::vector<double> weights,
                                double nominal_ghz) {
  Bandpass bandpass(nominal_ghz);
  bandpass.ghz_ = std::move(ghz);
  bandpass.weights_ = std::move(weights);
  return bandpass;
}

double Bandpass::average(const Intensity& intensity) const {
  double sum = 0;
  for (size_t i = 0; i < ghz_.size(); ++i) sum += weights_[i] * intensity(ghz_[i]);
  return sum;
}

double Bandpass::uk_cmb(const Intensity& intensity) const {
  return average(intensity) / average(jy_sr_per_uk_cmb);
}

}  // namespace skysift
