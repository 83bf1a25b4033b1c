#include "skysift/jobs/provenance.h"

#include "skysift/core/log.h"
#include "skysift/linear/options.h"

namespace skysift {

Json provenance(const std::string& command, const Json& settings) {
  Json json = {{"skysift", version()}, {"command", command}};
  json.update(settings);
  return json;
}

Json fingerprint(const std::vector<Path>& files) {
  Json json = Json::array();
  for (const Path& path : files) {
    require_file(path);
    json.push_back(
        {{"path", std::filesystem::canonical(path).string()},
         {"bytes", std::filesystem::file_size(path)},
         {"modified", std::filesystem::last_write_time(path).time_since_epoch().count()}});
  }
  return json;
}

Json cleaning_provenance(const Record& model, const Path& file) {
  Json settings = provenance("clean", IlcOptions::from_json(model.header.at("options")).to_json());
  // The recipe chooses these.
  for (const char* key : {"domain", "textbook", "cross_splits", "bias_tolerance", "kernel_arcmin"})
    settings.erase(key);
  settings["recipe"] = model.header.at("recipe");
  if (!file.empty()) settings["model"] = std::filesystem::canonical(file).string();
  settings["training"] = model.header.at("training");
  return settings;
}

}  // namespace skysift
