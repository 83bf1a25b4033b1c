#include "skysift/core/library.h"

#include <dlfcn.h>

#include <stdexcept>

namespace skysift {

std::filesystem::path library_folder() {
  Dl_info info{};
  dladdr(reinterpret_cast<const void*>(&library_folder), &info);
  return std::filesystem::absolute(info.dli_fname).parent_path();
}

const void* load_object(const std::string& library, const char* symbol) {
  // Open MPI's plug-ins look for its symbols in the global scope.
  void* handle = dlopen((library_folder() / library).c_str(), RTLD_LAZY | RTLD_GLOBAL);
  const void* object = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (object == nullptr) throw std::runtime_error("cannot load " + library + ": " + dlerror());
  return object;
}

}  // namespace skysift
