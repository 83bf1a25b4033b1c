#include "skysift/linear/options.h"

namespace skysift {

Deprojection::Deprojection(std::string_view text) {
  std::vector<std::string> rest;
  for (const std::string& word : split(lower(text), ":,")) {
    const std::vector<std::string> parts = split(word, "=-");
    if (parts.empty() || (parts[0] != "bands" && parts[0] != "strength")) {
      rest.push_back(word);
    } else if (parts[0] == "strength") {
      const std::string value = word.substr(word.find('=') + 1);
      const double number = to_number(value).value_or(0);
      strength = value == "auto" ? 0 : number > 0 ? number : -1;
    } else {
      const auto band = [](const std::string& number) {
        return static_cast<int>(std::clamp<double>(to_number(number).value_or(-1), -1, kLastBand));
      };
      first_band = band(parts[std::min<size_t>(1, parts.size() - 1)]);
      last_band = band(parts.back());
    }
  }
  if (!(strength >= 0 && strength <= 1) || first_band < 0 || last_band < first_band) {
    refuse("deprojection '{}': expected bands=FIRST-LAST, and a strength above 0, up to 1, or auto",
           text);
  }
  spectrum = Spectrum(join(rest, ","));
}

std::string Deprojection::text() const {
  if (complete()) return spectrum.text();
  return std::format("{},bands={}-{},strength={}", spectrum.text(), first_band, last_band,
                     chosen() ? "auto" : std::format("{}", strength));
}

void WeightPrior::store(Record& record) const {
  record.put("prior_ell", ell);
  record.put("prior_mean", mean);
  record.put("prior_covariance", covariance);
}

WeightPrior WeightPrior::from_record(const Record& record) {
  const Vector ell = record.matrix("prior_ell", -1, 1);
  const Matrix mean =
      record.matrix("prior_mean", count(record.header.at("instrument").at("freq_ghz")), ell.size());
  return {ell, mean, record.matrix("prior_covariance", mean.size(), mean.size())};
}

Json IlcOptions::to_json() const {
  Json nulled = Json::array();
  for (const Deprojection& one : deproject) nulled.push_back(one.text());
  Json json = {{"target", target.text()},
               {"field", name_of(field)},
               {"domain", name_of(domain)},
               {"deproject", nulled},
               {"textbook", textbook},
               {"cross_splits", cross_splits},
               {"bias_tolerance", bias_tolerance},
               {"kernel_arcmin", kernel_arcmin}};
  for (const Stage stage : without) json["without"].push_back(name_of(stage));
  return json;
}

IlcOptions IlcOptions::from_json(const Json& json) {
  IlcOptions options;
  options.target = Spectrum(json.value("target", "cmb"));
  options.field = parse<Field>(json.value("field", "T"));
  options.domain = parse<Domain>(json.value("domain", "auto"));
  for (const Json& text : json.value("deproject", Json::array())) {
    options.deproject.emplace_back(text.get<std::string>());
  }
  for (const Json& name : json.value("without", Json::array()))
    options.without.push_back(parse<Stage>(name.get<std::string>()));
  options.textbook = json.value("textbook", false);
  options.cross_splits = json.value("cross_splits", false);
  options.bias_tolerance = json.value("bias_tolerance", options.bias_tolerance);
  options.kernel_arcmin = json.value("kernel_arcmin", options.kernel_arcmin);
  if (!(options.bias_tolerance > 0 && options.bias_tolerance <= 1) ||
      std::ranges::any_of(options.kernel_arcmin, [](double width) { return !(width > 0); })) {
    refuse("the bias tolerance must lie above 0, up to 1, and kernels must have positive widths");
  }
  return options;
}

}  // namespace skysift
