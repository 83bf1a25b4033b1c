#pragma once

#include "skysift/sky/stack.h"

namespace skysift {

/// Removes from each of `b` the E modes that leaked into it at the edges of a cut sky.
///
/// E and B are not local, so they depend on what is put in the holes. This refills the holes so as
/// to minimise the power in B, by a fixed number of linear steps, and leaves the observed Q and U
/// as they are. What remains are the pure B modes. The ambiguous ones, which live near edges, go
/// too.
void purify(const Stack& stack, std::span<Modes> b, int rounds = 10);

}  // namespace skysift
