#include "skysift/analysis/scan.h"

#include <set>

#include "skysift/core/memory.h"

namespace skysift {
namespace {

constexpr int kMostSteps = 200;

/// Every combination of the values, with the last parameter changing fastest.
std::vector<Json> combinations(const Json& vary) {
  if (vary.empty()) refuse("vary: a scan needs the values of one parameter or more");
  std::vector<Json> steps = {Json::object()};
  for (const auto& [key, values] : vary.items()) {
    if (values.empty()) refuse("vary: {} has no values", key);
    if (steps.size() * values.size() > kMostSteps)
      refuse("vary: a scan may have up to {} steps", kMostSteps);
    if (std::set(values.begin(), values.end()).size() < values.size())
      refuse("vary: {} has the same value twice", key);
    for (const Json& step : std::exchange(steps, {})) {
      for (const Json& value : values) steps.emplace_back(step)[key] = value;
    }
  }
  return steps;
}

/// "cib", for it and for "cib_dbeta".
std::string family_of(const Deprojection& one) { return split(one.spectrum.name(), "_")[0]; }

std::vector<Deprojection> with_values(std::vector<Deprojection> deprojections, const Json& step) {
  const std::string family = family_of(deprojections[0]);
  for (Deprojection& one : deprojections) {
    if (family_of(one) != family) continue;
    std::string text = one.spectrum.text();
    for (const auto& [key, value] : step.items())
      text += std::format(",{}={}", key, value.get<double>());
    one.spectrum = within("vary", [&] { return Spectrum(text); });
  }
  return deprojections;
}

std::vector<double> values_of(const std::string& text) {
  std::vector<double> values;
  for (const std::string& word : split(text, ",:")) {
    const auto value = to_number(word);
    if (!value) refuse("'{}' is not a number", word);
    values.push_back(*value);
  }
  if (text.find(':') == std::string::npos) return values;
  if (values.size() != 3 || text.find(',') != std::string::npos ||
      values[2] != std::round(values[2]) || values[2] < 2 || values[2] > kMostSteps) {
    refuse("a range is FROM:TO:COUNT, with a count from 2 to {}", kMostSteps);
  }
  const Vector range = Vector::LinSpaced(static_cast<Index>(values[2]), values[0], values[1]);
  values.clear();
  // Rounded, so that 1.3 is not recorded as 1.2999999999999998.
  for (const double value : range) values.push_back(std::stod(std::format("{:.9g}", value)));
  return values;
}

}  // namespace

Json parse_scan(const std::vector<std::string>& words) {
  Json vary = Json::object();
  for (const std::string& word : words) {
    const std::vector<std::string> sides = split(word, "=");
    if (sides.size() != 2)
      refuse("--vary {}: expected a parameter and its values, as in beta=1.4,1.6", word);
    if (vary.contains(sides[0])) refuse("--vary: {} is given twice", sides[0]);
    vary[sides[0]] = within("--vary " + word, [&] { return values_of(sides[1]); });
  }
  return vary;
}

std::vector<Separation> scan(Sky sky, IlcOptions options, const Json& vary) {
  if (options.deproject.empty()) options.deproject.emplace_back("cib");
  const std::vector<Json> steps = combinations(vary);
  std::vector<std::vector<Deprojection>> lists;
  for (const Json& step : steps) lists.push_back(with_values(options.deproject, step));
  sky.check(options.field);
  const size_t maps = (3 + sky.finest().splits.size() * 2) * members(options.field).size();
  require_memory(
      static_cast<double>(sizeof(float) * maps * steps.size() * sky.finest().grid->size()),
      std::format("the maps of {} steps", steps.size()));
  std::vector<Separation> result = ilc_scan(std::move(sky), std::move(options), lists);
  for (size_t k = 0; k < steps.size(); ++k) result[k].estimate.findings["scan"] = steps[k];
  return result;
}

}  // namespace skysift
