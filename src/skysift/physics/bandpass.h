#pragma once

#include <functional>
#include <vector>

namespace skysift {

/// An emission law: intensity in Jy/sr as a function of frequency in GHz.
using Intensity = std::function<double(double)>;

/// What a channel lets through: one frequency, or a table of transmission to intensity.
class Bandpass {
 public:
  explicit Bandpass(double ghz = 100);

  /// Rows may come in any order, at any scale, and be slightly negative. `nominal_ghz` is the
  /// frequency that Jy/sr refer to; 0 takes the band's mean.
  Bandpass(const std::vector<double>& ghz, const std::vector<double>& transmission,
           double nominal_ghz = 0);

  /// The bandpass that has these `ghz()` and `weights()`.
  static Bandpass from_weights(std::vector<double> ghz, std::vector<double> weights,
                               double nominal_ghz);

  double nominal_ghz() const { return nominal_ghz_; }
  const std::vector<double>& ghz() const { return ghz_; }

  /// The trapezoid rule's weight for each frequency; they sum to 1.
  const std::vector<double>& weights() const { return weights_; }

  /// What the channel reads, in uK_CMB, from a sky with this intensity.
  double uk_cmb(const Intensity& intensity) const;

 private:
  double average(const Intensity& intensity) const;

  std::vector<double> ghz_;
  std::vector<double> weights_;
  double nominal_ghz_;
};

}  // namespace skysift
