#pragma once

#include "skysift/core/types.h"
#include "skysift/io/text_file.h"

namespace skysift {

struct ScanJob {
  Path sky;
  Path folder;
  Json options = {{"target", "y"}};  ///< and the keys of IlcOptions::to_json that the user gave
  Json vary;
  bool save_weights = false;
};

/// Writes each step's map, under a name such as `beta1.6_T10.fits`, and its weights beside it.
void run_scan(const ScanJob& job);

}  // namespace skysift
