#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "skysift/core/error.h"

namespace skysift {

std::string lower(std::string_view text);
std::string trim(std::string_view text);

/// The trimmed, non-empty pieces of `text` between any of `separators`.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& words, std::string_view separator = ", ");

/// The finite number that all of `text` spells, if it does.
std::optional<double> to_number(std::string_view text);

/// Specialise with `what` and `names`, in the enumerators' order, to give an enum its spellings.
template <class Enum>
struct Spelling;

template <class Enum>
std::string name_of(Enum value) {
  return std::string(Spelling<Enum>::names.at(static_cast<size_t>(value)));
}

/// The enumerator with this name, in any letter case.
template <class Enum>
Enum parse(std::string_view name) {
  const auto& names = Spelling<Enum>::names;
  const auto found = std::ranges::find(names, lower(trim(name)), lower);
  if (found == names.end()) {
    refuse("unknown {} '{}'; expected one of {}", Spelling<Enum>::what, name,
           join({names.begin(), names.end()}));
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace skysift
