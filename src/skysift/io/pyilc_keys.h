#pragma once

#include "skysift/core/text.h"
#include "skysift/io/pyilc_file.h"

namespace skysift {

/// The keys of a pyilc configuration, with its ways of writing values.
class PyilcKeys : public Settings {
 public:
  using Numbers = std::vector<double>;
  using Words = std::vector<std::string>;

  /// Reads the configuration's file, and lists in it the files and idle keys that are met.
  explicit PyilcKeys(PyilcFile& config) : Settings(from_yaml(config.path)), config_(config) {}

  [[noreturn]] void fail(const std::string& key, const std::string& reason) const {
    refuse("{}: {}: {}", where(), key, reason);
  }

  /// Configurations write None or [] for no value.
  static bool is_none(const Json& value) {
    return value.is_null() || (value.is_array() && value.empty()) ||
           (value.is_string() && lower(value.get<std::string>()) == "none");
  }

  bool given(const std::string& key) { return !is_none(get<Json>(key).value_or(Json())); }

  bool flag(const std::string& key) {
    const std::string word = lower(get<std::string>(key).value_or(""));
    if (word == "y" || word == "t" || word == "n" || word == "f") return word == "y" || word == "t";
    return get<bool>(key).value_or(false);
  }

  /// Accepts keys that have no effect here, and lists them so that the user is told.
  void idle(std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (given(key)) config_.idle.emplace_back(key);
    }
  }

  template <class List>
  List list(const std::string& key, int size) {
    const auto values = require<List>(key);
    if (count(values) != size || (std::is_same_v<List, Json> && !Json(values).is_array())) {
      fail(key, std::format("expected a list of {} entries", size));
    }
    return values;
  }

  /// Converts one entry of a key's list.
  template <class T>
  T entry(const std::string& key, const Json& value) const {
    return Settings(Json{{key, value}}, where(), {}).require<T>(key);
  }

  /// Which of `names` a key holds.
  std::string choice(const std::string& key, const Words& names) {
    const auto name = require<std::string>(key);
    if (std::ranges::count(names, name) == 0)
      fail(key, std::format("expected one of {}, not '{}'", join(names), name));
    return name;
  }

  /// A file that a key names, which must be there.
  std::string file(const std::string& key, const std::string& name) {
    within(where() + ": " + key, [&] { require_file(name); });
    config_.files.emplace_back(name);
    return name;
  }

 private:
  PyilcFile& config_;
};

/// Fills in the channels, and what is subtracted from them or masked.
void read_pyilc_channels(PyilcKeys& keys, bool textbook, PyilcFile& config);

/// Fills in the target and each of the `scales`' deprojections, once the channels are there.
/// Returns the part of the outputs' names that tells of them.
std::string read_pyilc_components(PyilcKeys& keys, int scales, PyilcFile& config);

}  // namespace skysift
