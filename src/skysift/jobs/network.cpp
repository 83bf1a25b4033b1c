#include "skysift/jobs/network.h"

#include <dlfcn.h>

namespace skysift {

Path library_folder() {
  Dl_info info{};
  dladdr(reinterpret_cast<const void*>(&library_folder), &info);
  return std::filesystem::absolute(info.dli_fname).parent_path();
}

const NetworkJobs& network_jobs() {
  void* library = dlopen((library_folder() / "libskysift_learn.so").c_str(), RTLD_LAZY);
  const void* jobs = library == nullptr ? nullptr : dlsym(library, "skysift_network_jobs");
  if (jobs == nullptr) throw std::runtime_error(std::format("cannot load the networks: {}", dlerror()));
  return *static_cast<const NetworkJobs*>(jobs);
}

}  // namespace skysift
