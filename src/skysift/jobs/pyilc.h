#pragma once

#include "skysift/jobs/ilc.h"

namespace skysift {

/// `skysift ilc`: runs inputs that are pyilc configurations as they say, and others by `run_ilc`.
/// A configuration names its own output, so for those the job's may be empty.
void run_ilc_or_pyilc(const IlcJob& job);

}  // namespace skysift
