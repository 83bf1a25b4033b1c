#pragma once

#include "skysift/core/library.h"
#include "skysift/core/log.h"
#include "skysift/jobs/maps.h"

namespace skysift {

struct TrainJob {
  Path input;  ///< a patch set, or a sky to simulate
  Path output;
  Json options = Json::object();   ///< target, field and deproject, as in IlcOptions::to_json
  Json training = Json::object();  ///< the keys of TrainOptions::to_json that the user gave
};

struct CleanJob {
  MapFiles files;
  Path model;
  std::string device = "auto";

  /// With saved weights: the data at which to freeze the network's own weights too.
  Path linearize_at;
};

/// The jobs that need LibTorch. They live in libskysift_learn, which `network_jobs` loads only
/// when one is wanted.
struct NetworkJobs {
  void (*train)(const TrainJob& job, const Stopwatch& clock);  ///< the budget counts from `clock`
  void (*clean)(const CleanJob& job);
};

inline const NetworkJobs& network_jobs() {
  return *static_cast<const NetworkJobs*>(
      load_object("libskysift_learn.so", "skysift_network_jobs"));
}

}  // namespace skysift
