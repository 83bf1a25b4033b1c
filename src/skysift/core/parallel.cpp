#include "skysift/core/parallel.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

namespace skysift {
namespace {

std::function<void()>& interrupt_check() {
  static std::function<void()> check;
  return check;
}

}  // namespace

void set_threads(int threads) { omp_set_num_threads(threads); }

int threads() { return omp_get_max_threads(); }

void parallel_for(std::ptrdiff_t count, const std::function<void(std::ptrdiff_t)>& work) {
  if (count == 1 || omp_in_parallel() != 0) {
    for (std::ptrdiff_t i = 0; i < count; ++i) work(i);
    return;
  }
  check_interrupt();
  std::atomic<std::ptrdiff_t> failed = count;
  std::exception_ptr failure;
  std::mutex mutex;
#pragma omp parallel for schedule(dynamic)
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    if (i > failed) continue;
    try {
      work(i);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (i < failed) {
        failed = i;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_blocks(std::ptrdiff_t count,
                     const std::function<void(std::ptrdiff_t, std::ptrdiff_t)>& work) {
  constexpr std::ptrdiff_t kBlock = 1 << 15;
  parallel_for((count + kBlock - 1) / kBlock, [&](std::ptrdiff_t block) {
    work(block * kBlock, std::min(count, (block + 1) * kBlock));
  });
}

void set_interrupt_check(std::function<void()> check) { interrupt_check() = std::move(check); }

void check_interrupt() {
  if (interrupt_check() && omp_in_parallel() == 0) interrupt_check()();
}

}  // namespace skysift
