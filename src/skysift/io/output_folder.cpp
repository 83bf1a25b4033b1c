#include "skysift/io/output_folder.h"

#include "skysift/core/error.h"

namespace skysift {

void check_folder(const Path& folder) {
  const Path path = folder.has_filename() ? folder : folder.parent_path();
  const bool there = std::filesystem::exists(path);
  if (there && !std::filesystem::is_directory(path))
    refuse("{}: the output is a folder, and this is a file", path.string());
  check_outputs({there ? path / "output" : path}, {});
}

OutputFolder::OutputFolder(Path folder, std::vector<Path> inputs)
    : folder_(std::move(folder)), inputs_(std::move(inputs)) {
  check_folder(folder_);
  std::filesystem::create_directory(folder_);
}

Path OutputFolder::add(const std::string& name) {
  check_outputs({folder_ / name}, inputs_);
  return files_.emplace_back(folder_ / name).path();
}

void OutputFolder::commit() {
  for (PendingFile& file : files_) file.commit();
}

}  // namespace skysift
