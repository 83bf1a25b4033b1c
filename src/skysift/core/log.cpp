#include "skysift/core/log.h"

#include <atomic>
#include <format>
#include <iostream>

namespace skysift {
namespace {

std::atomic<bool> silent = false;
constexpr double kSecondsBetweenReports = 10;

}  // namespace

void note(const std::string& message) {
  if (!silent) std::cerr << "skysift: " + message + "\n";
}

void set_quiet(bool quiet) { silent = quiet; }

void Progress::update(double fraction, const std::string& detail) {
  if (first_fraction_ < 0) first_fraction_ = fraction;
  const double now = clock_.seconds();
  if (now - last_report_ < kSecondsBetweenReports || fraction <= first_fraction_) return;
  last_report_ = now;
  const double left = now * (1 - fraction) / (fraction - first_fraction_);
  note(std::format("{} {:.0f}%, {:.0f} s left{}{}", task_, 100 * fraction, left,
                   detail.empty() ? "" : ", ", detail));
}

std::string version() { return SKYSIFT_VERSION; }

}  // namespace skysift
