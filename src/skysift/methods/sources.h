#pragma once

#include "skysift/linear/sources.h"

namespace skysift {

/// Finds sources in the T maps of an ILC with bands, and their templates. None if there are
/// none, or if the plan's constraints could not hold at them.
std::optional<Sources> find_sources(const Sky& sky, const Stack& stack, const Plan& plan,
                                    std::vector<Modes>& templates);

}  // namespace skysift
