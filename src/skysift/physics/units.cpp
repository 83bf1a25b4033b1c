#include "skysift/physics/units.h"

#include <map>
#include <regex>

#include "skysift/core/text.h"
#include "skysift/physics/radiation.h"

namespace skysift {

double to_uk_cmb(std::string_view unit, const Bandpass& bandpass) {
  static const std::regex kSeparators(R"([\s_,.{}()\[\]*^$\\-]+)");
  static const std::regex kUnit(
      "(|n|u|mu|micro|µ|μ|m|milli|k|mega)"
      "(?:k(?:elvin)?(?:(|cmb|thermo|thermodynamic)|(rj|antenna))|jy(?:/sr|sr1))");
  static const std::map<std::string, double> kPrefixes = {
      {"", 1},     {"n", 1e-9}, {"u", 1e-6},     {"mu", 1e-6}, {"micro", 1e-6}, {"µ", 1e-6},
      {"μ", 1e-6}, {"m", 1e-3}, {"milli", 1e-3}, {"k", 1e3},   {"mega", 1e6}};

  const std::string bare = std::regex_replace(std::string(unit.substr(0, 80)), kSeparators, "");
  const std::string folded = lower(bare);
  std::smatch match;
  if (!std::regex_match(folded, match, kUnit)) {
    refuse("unknown unit '{}'; write K_CMB, K_RJ or Jy/sr, with a prefix such as u, m or M", unit);
  }
  double prefix = kPrefixes.at(match[1]);
  if (match[2].matched) return prefix * 1e6;
  if (match[3].matched) return prefix * 1e6 * bandpass.uk_cmb(jy_sr_per_uk_rj);

  // Both MJy/sr and mJy/sr exist, so only here does the letter case matter.
  if (match[1] == "m") {
    if (bare.starts_with("mj")) refuse("unit '{}' is ambiguous; write MJy/sr or mJy/sr", unit);
    if (bare.starts_with('M')) prefix = 1e6;
  }
  return prefix * bandpass.uk_cmb([&](double ghz) { return bandpass.nominal_ghz() / ghz; });
}

}  // namespace skysift
