#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace skysift {

using Path = std::filesystem::path;

/// Refuses a path that is not a readable file.
void require_file(const Path& path);

/// A UTF-8 text file of up to 64 MB, less any byte-order mark.
std::string read_text(const Path& path);

/// The columns of a table of numbers, separated by blanks, commas, semicolons or bars. Comments,
/// empty rows, and titles or headers (IPAC's too) above the numbers are passed over.
std::vector<std::vector<double>> read_columns(const Path& path, int at_least);

}  // namespace skysift
