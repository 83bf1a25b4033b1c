#pragma once

#include "skysift/io/text_file.h"

namespace skysift {

/// `skysift simulate`: writes a patch set, or for the sphere a folder of maps with their sky.toml.
void simulate_to_file(const Path& toml, const Path& out);

}  // namespace skysift
