#pragma once

#include <format>
#include <stdexcept>
#include <utility>

namespace skysift {

/// A wrong call or bad input: something that the user can mend. The command line exits with 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws an InputError with a formatted message.
template <class... Args>
[[noreturn]] void refuse(std::format_string<Args...> format, Args&&... args) {
  throw InputError(std::format(format, std::forward<Args>(args)...));
}

/// Runs `work`, and puts `context` (a file, a channel) before any InputError that it throws.
template <class Work>
auto within(const std::string& context, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const InputError& error) {
    refuse("{}: {}", context, error.what());
  }
}

}  // namespace skysift
