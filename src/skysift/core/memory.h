#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "skysift/core/error.h"

namespace skysift {

/// The bytes that this process could ever hold: the machine's memory, or its own limit.
inline double memory_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return std::min(
      static_cast<double>(limit.rlim_cur),
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE)));
}

/// Refuses a job that cannot fit, before it starts.
inline void require_memory(double bytes, std::string_view job) {
  if (bytes > memory_limit()) {
    refuse("{} would need {:.1f} GB of memory, but there are {:.1f} GB", job, bytes / 1e9,
           memory_limit() / 1e9);
  }
}

}  // namespace skysift
