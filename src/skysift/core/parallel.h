#pragma once

#include <cstddef>
#include <functional>

namespace skysift {

/// Sets the number of threads for work started from the calling thread.
void set_threads(int threads);
int threads();

/// Calls `work(i)` for each i below `count`, in parallel unless already inside such a call.
/// If any call throws, rethrows the exception of the lowest i.
void parallel_for(std::ptrdiff_t count, const std::function<void(std::ptrdiff_t)>& work);

/// Calls `work(begin, end)` on blocks that cover [0, count), whatever the number of threads.
void parallel_blocks(std::ptrdiff_t count,
                     const std::function<void(std::ptrdiff_t, std::ptrdiff_t)>& work);

/// Installs a function that long jobs call between steps, on the thread that started them.
/// It stops the job by throwing.
void set_interrupt_check(std::function<void()> check);
void check_interrupt();

}  // namespace skysift
