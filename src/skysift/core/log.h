#pragma once

#include <chrono>
#include <string>

namespace skysift {

/// Writes a line of progress to stderr.
void note(const std::string& message);
void set_quiet(bool quiet);

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Reports a long task every few seconds, with the time left.
class Progress {
 public:
  explicit Progress(std::string task) : task_(std::move(task)) {}
  void update(double fraction, const std::string& detail = {});

 private:
  std::string task_;
  Stopwatch clock_;
  double first_fraction_ = -1;
  double last_report_ = 0;
};

/// The release, as in "0.1.0".
std::string version();

}  // namespace skysift
