#pragma once

#include <list>

#include "skysift/io/output.h"

namespace skysift {

/// Refuses, before any work is done, a folder of outputs that cannot be made or written to.
void check_folder(const Path& folder);

/// Files in one folder, none of which appears until all are written.
class OutputFolder {
 public:
  /// Makes the folder. No file in it may replace one of the `inputs`.
  OutputFolder(Path folder, std::vector<Path> inputs);

  /// Where to write the file of this name.
  Path add(const std::string& name);

  void commit();

 private:
  Path folder_;
  std::vector<Path> inputs_;
  std::list<PendingFile> files_;
};

}  // namespace skysift
