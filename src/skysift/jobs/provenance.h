#pragma once

#include "skysift/core/record.h"
#include "skysift/io/text_file.h"

namespace skysift {

/// The version, the command and its settings, as every output records them.
Json provenance(const std::string& command, const Json& settings);

/// The name, size and time of each file, by which a later run can tell that they changed.
Json fingerprint(const std::vector<Path>& files);

/// The provenance of a map that a model has cleaned. `file` is the model's, if it has one.
Json cleaning_provenance(const Record& model, const Path& file = {});

}  // namespace skysift
