#include "skysift/io/settings.h"

#include <toml++/toml.h>
#include <yaml-cpp/yaml.h>

#include "skysift/core/text.h"

namespace skysift {
namespace {

constexpr int kMaxValues = 100000;  // YAML's aliases could otherwise expand without end
constexpr int kMaxDepth = 16;

Json to_json(const toml::node& node) {
  if (const auto* table = node.as_table()) {
    Json result = Json::object();
    for (const auto& [key, value] : *table) result[std::string(key.str())] = to_json(value);
    return result;
  }
  if (const auto* list = node.as_array()) {
    Json result = Json::array();
    for (const auto& value : *list) result.push_back(to_json(value));
    return result;
  }
  if (node.is_boolean()) return *node.value<bool>();
  if (node.is_integer()) return *node.value<int64_t>();  // as a name, 2 must not become "2.0"
  if (node.is_number()) return node.value_or(std::nan(""));
  return node.value_or(std::string("a date"));
}

/// YAML's scalars stay text; `convert` reads numbers and booleans from text too.
Json to_json(const YAML::Node& node, int depth, int& values) {
  if (depth > kMaxDepth || ++values > kMaxValues) {
    refuse("more than {} values, or nested deeper than {}", kMaxValues, kMaxDepth);
  }
  if (node.IsScalar()) return node.Scalar();
  Json result = node.IsMap() ? Json::object() : node.IsSequence() ? Json::array() : Json();
  for (const auto& entry : node) {
    if (node.IsMap()) {
      result[entry.first.Scalar()] = to_json(entry.second, depth + 1, values);
    } else {
      result.push_back(to_json(entry, depth + 1, values));
    }
  }
  return result;
}

template <class T>
T convert(const Json& value, const Path& folder) {
  std::string text = value.is_string() ? value.get<std::string>()
                                       : value.dump(-1, ' ', false, Json::error_handler_t::replace);
  if constexpr (std::is_same_v<T, Json>) {
    return value;
  } else if constexpr (std::is_same_v<T, bool>) {
    const std::string word = lower(text);
    if (word != "true" && word != "false" && word != "yes" && word != "no") {
      refuse("expected true or false, not {}", text);
    }
    return word == "true" || word == "yes";
  } else if constexpr (std::is_arithmetic_v<T>) {
    const auto number = to_number(trim(text));
    if (!number) refuse("expected a finite number, not {}", text);
    if (std::is_integral_v<T> && (*number != std::round(*number) || std::abs(*number) > 2e9)) {
      refuse("expected a whole number up to 2e9, not {}", text);
    }
    return static_cast<T>(*number);
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (value.is_structured()) refuse("expected text, not {}", text);
    return text;
  } else if constexpr (std::is_same_v<T, Path>) {
    return folder / convert<std::string>(value, folder);
  } else {
    T list;
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
      list.push_back(convert<typename T::value_type>(item, folder));
    }
    return list;
  }
}

}  // namespace

Settings::Settings(const Json& table, std::string where, Path folder)
    : table_(Json::object()), where_(std::move(where)), folder_(std::move(folder)) {
  if (!table.is_object()) refuse("{}: expected keys with values", where_);
  for (const auto& [key, value] : table.items()) {
    if (table_.contains(lower(key))) refuse("{}: the key '{}' is given twice", where_, key);
    table_[lower(key)] = value;
  }
}

Settings Settings::from_toml(const Path& path) {
  try {
    return {to_json(toml::parse(read_text(path))), path.string(), path.parent_path()};
  } catch (const toml::parse_error& error) {
    refuse("{}, line {}: {}", path.string(), error.source().begin.line, error.description());
  }
}

Settings Settings::from_yaml(const Path& path) {
  try {
    const YAML::Node root = YAML::Load(read_text(path));
    int values = 0;
    return {within(path.string(), [&] { return to_json(root, 0, values); }), path.string(), {}};
  } catch (const YAML::Exception& error) {
    refuse("{}, line {}: {}", path.string(), error.mark.line + 1, error.msg);
  }
}

const Json* Settings::find(const std::string& key) {
  known_.insert(lower(key));
  const auto found = table_.find(lower(key));
  return found == table_.end() || found->is_null() ? nullptr : &*found;
}

void Settings::add_file(const Path& path) {
  require_file(path);
  if (std::ranges::count(*files_, path) == 0) files_->push_back(path);
}

bool Settings::has(const std::string& key) { return find(key) != nullptr; }

template <class T>
std::optional<T> Settings::get(const std::string& key) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  return within(where_ + ": " + key, [&] {
    std::optional<T> result(std::in_place, convert<T>(*value, folder_));
    if constexpr (std::is_same_v<T, Path>) add_file(*result);
    if constexpr (std::is_same_v<T, std::vector<Path>>) {
      for (const Path& path : *result) add_file(path);
    }
    return result;
  });
}

template std::optional<bool> Settings::get(const std::string&);
template std::optional<int> Settings::get(const std::string&);
template std::optional<double> Settings::get(const std::string&);
template std::optional<std::string> Settings::get(const std::string&);
template std::optional<Path> Settings::get(const std::string&);
template std::optional<Json> Settings::get(const std::string&);
template std::optional<std::vector<double>> Settings::get(const std::string&);
template std::optional<std::vector<std::string>> Settings::get(const std::string&);
template std::optional<std::vector<Path>> Settings::get(const std::string&);

std::vector<Settings> Settings::tables(const std::string& key) {
  const Json* value = find(key);
  if (value == nullptr) return {};
  std::vector<Settings> result;
  if (value->is_array()) {
    for (const Json& table : *value)
      result.emplace_back(table, std::format("{}: {} {}", where_, key, result.size() + 1), folder_);
  } else {
    result.emplace_back(*value, std::format("{}: [{}]", where_, key), folder_);
  }
  for (Settings& table : result) table.files_ = files_;
  return result;
}

std::vector<Path> Settings::files_named() const {
  std::vector<Path> files;
  for (const Json& value : table_.flatten()) {
    if (!value.is_string()) continue;
    const Path path = convert<Path>(value, folder_);
    if (std::error_code ignored; is_regular_file(path, ignored)) files.push_back(path);
  }
  return files;
}

void Settings::finish() const {
  for (const auto& entry : table_.items()) {
    if (!known_.contains(entry.key())) {
      refuse("{}: unknown key '{}'; the keys are {}", where_, entry.key(),
             join({known_.begin(), known_.end()}));
    }
  }
}

}  // namespace skysift
