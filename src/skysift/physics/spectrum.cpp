#include "skysift/physics/spectrum.h"

#include "skysift/core/quadrature.h"
#include "skysift/core/text.h"
#include "skysift/physics/emission.h"
#include "skysift/physics/radiation.h"

namespace skysift {
namespace {

using Parameters = std::map<std::string, double>;

const std::map<std::string, Parameters>& catalogue() {
  static const Parameters kCib = {{"beta", 1.2}, {"t", 24}, {"pivot", 353}};
  static const Parameters kDust = {{"beta", 1.54}, {"t", 20}, {"pivot", 353}};
  static const Parameters kSync = {{"beta", -3}, {"pivot", 30}};
  static const std::map<std::string, Parameters> kAll = {
      {"cmb", {}},
      {"y", {{"kt", 0}}},
      {"mu", {}},
      {"cib", kCib},
      {"cib_dbeta", kCib},
      {"cib_dt", kCib},
      {"dust", kDust},
      {"dust_dbeta", kDust},
      {"dust_dt", kDust},
      {"sync", kSync},
      {"sync_dbeta", kSync},
      {"freefree", {{"beta", -2.14}, {"pivot", 30}}},
      {"radio", {{"beta", -2.5}, {"pivot", 150}}}};
  return kAll;
}

/// Single Thomson scattering off thermal electrons, for unit y, without an expansion in the
/// temperature: an integral over the electron's energy and the photon's angles in its rest frame.
Intensity relativistic_sz(double kev) {
  const double theta = kev / 510.99895;
  const std::vector<Node> angles = gauss_legendre(12);
  std::vector<Node> shifts;  // frequency before / after, and its probability
  double total = 0;
  for (const Node& energy : gauss_legendre(32)) {
    const double root = 3 * (energy.x + 1);  // of the kinetic energy over kT
    const double gamma = 1 + theta * root * root;
    const double beta = std::sqrt(1 - 1 / (gamma * gamma));
    const double electrons = energy.weight * root * gamma * gamma * beta * std::exp(-root * root);
    for (const Node& in : angles) {
      for (const Node& out : angles) {
        const double phase = 1 + square(in.x * out.x) + (1 - in.x * in.x) * (1 - out.x * out.x) / 2;
        const double flux = std::pow(gamma, -4) * std::pow(1 - beta * in.x, -3);
        shifts.push_back({(1 - beta * in.x) / (1 + beta * out.x),
                          electrons * in.weight * out.weight * phase * flux});
        total += shifts.back().weight;
      }
    }
  }
  return [=](double ghz) {
    const auto planck = [](double nu) {
      return 1e6 * jy_sr_per_uk_rj(nu) * kKelvinPerGhz * nu / std::expm1(photon_energy(nu));
    };
    double scattered = 0;
    for (const Node& shift : shifts) scattered += shift.weight * planck(ghz * shift.x);
    return (scattered / total - planck(ghz)) / theta;
  };
}

/// A spectral distortion, from its relative change of temperature as a function of x.
template <class Shape>
Intensity distortion(Shape shape) {
  return [=](double ghz) {
    return 1e6 * kCmbKelvin * shape(photon_energy(ghz)) * jy_sr_per_uk_cmb(ghz);
  };
}

}  // namespace

Spectrum::Spectrum(std::string_view text) {
  const std::vector<std::string> words = split(lower(text), ":,");
  if (words.empty()) refuse("a spectrum needs a name");
  if (to_number(words[0])) {
    name_ = "custom";
    for (const std::string& word : words) {
      const auto value = to_number(word);
      if (!value) refuse("spectrum '{}': '{}' is not a number", text, word);
      custom_.push_back(*value);
    }
    return;
  }
  static const std::map<std::string, std::string> kAliases = {
      {"ksz", "cmb"}, {"tsz", "y"}, {"synchrotron", "sync"}};
  name_ = kAliases.contains(words[0]) ? kAliases.at(words[0]) : words[0];
  if (!catalogue().contains(name_)) {
    std::vector<std::string> names;
    for (const auto& entry : catalogue()) names.push_back(entry.first);
    refuse("unknown spectrum '{}'; expected one of {}, or a response for each channel", words[0],
           join(names));
  }
  parameters_ = catalogue().at(name_);
  for (const std::string& word : std::span(words).subspan(1)) {
    const std::vector<std::string> sides = split(word, "=");
    const auto value = to_number(sides.size() == 2 ? sides[1] : "");
    if (catalogue().contains(word) || kAliases.contains(word))
      refuse("spectrum '{}': give each spectrum apart, as in '{} {}'", text, words[0], word);
    if (!value || !parameters_.contains(sides[0])) {
      refuse("spectrum '{}': cannot use '{}'; in full it reads {}", text, word, this->text());
    }
    const bool in_range = sides[0] == "beta" ? std::abs(*value) < 20
                          : sides[0] == "kt" ? *value >= 0 && *value <= 100
                                             : *value > 0;
    if (!in_range) refuse("spectrum '{}': {} is out of range", text, word);
    parameters_[sides[0]] = *value;
  }
}

std::string Spectrum::text() const {
  std::vector<std::string> words;
  words.reserve(custom_.size() + parameters_.size());
  for (const double value : custom_) words.push_back(std::format("{}", value));
  for (const auto& [key, value] : parameters_) words.push_back(std::format("{}={}", key, value));
  if (!custom_.empty()) return join(words, ",");
  return words.empty() ? name_ : name_ + ":" + join(words, ",");
}

std::string Spectrum::unit() const {
  return name_ == "y" || name_ == "mu" || name_ == "custom" ? "" : "uK_CMB";
}

Intensity Spectrum::intensity() const {
  if (name_ == "cmb") return jy_sr_per_uk_cmb;
  if (name_ == "mu") return distortion([](double x) { return 1 / 2.1923 - 1 / x; });
  if (name_ == "y") {
    if (const double kev = parameters_.at("kt"); kev > 1e-3) return relativistic_sz(kev);
    return distortion([](double x) { return x / std::tanh(x / 2) - 4; });
  }
  const double beta = parameters_.at("beta");
  const double pivot = parameters_.at("pivot");
  const double kelvin = parameters_.contains("t") ? parameters_.at("t") : 0;
  const EmissionLaw law = kelvin > 0 ? EmissionLaw::modified_black_body(pivot, beta, kelvin)
                                     : EmissionLaw::power_law(pivot, beta);
  if (name_.ends_with("_dbeta"))
    return [=](double ghz) { return law(ghz) * std::log(ghz / pivot); };
  if (!name_.ends_with("_dt")) return law;
  const auto warming = [=](double ghz) {  // d ln B / dT
    const double x = kKelvinPerGhz * ghz / kelvin;
    return -x / std::expm1(-x) / kelvin;
  };
  return [=](double ghz) { return law(ghz) * (warming(ghz) - warming(pivot)); };
}

Vector Spectrum::response(const std::vector<Bandpass>& bandpasses) const {
  if (!custom_.empty()) {
    if (custom_.size() != bandpasses.size()) {
      refuse("spectrum '{}' has {} responses for {} channels", text(), custom_.size(),
             bandpasses.size());
    }
    return Vector::Map(custom_.data(), count(custom_));
  }
  const Intensity law = intensity();
  Vector result(count(bandpasses));
  for (int i = 0; i < count(bandpasses); ++i) result[i] = bandpasses[i].uk_cmb(law);
  return result;
}

}  // namespace skysift
