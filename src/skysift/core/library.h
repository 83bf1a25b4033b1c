#pragma once

#include <filesystem>
#include <string>

namespace skysift {

/// The folder that holds skysift's libraries.
std::filesystem::path library_folder();

/// An object in one of those that are loaded only when wanted. LibTorch and MPI each take longer
/// to load than a small ILC takes to run.
const void* load_object(const std::string& library, const char* symbol);

}  // namespace skysift
