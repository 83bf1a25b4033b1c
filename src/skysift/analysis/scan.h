#pragma once

#include "skysift/ilc/ilc.h"

namespace skysift {

/// One ILC for each combination of some values of a deprojected spectrum's parameters.
///
/// `vary` has a list of values for each parameter, as in {"beta": [1.4, 1.6], "T": [10]}. They go
/// to the first of the options' deprojections and to its moments; without any, to the CIB. Each
/// estimate has its values in its findings, under "scan".
std::vector<Separation> scan(Sky sky, IlcOptions options, const Json& vary);

/// Reads words such as "beta=1.4,1.6" or "beta=1:2:11" (from, to and how many) as a scan's `vary`.
Json parse_scan(const std::vector<std::string>& words);

}  // namespace skysift
