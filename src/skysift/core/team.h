#pragma once

#include <functional>
#include <span>

#include "skysift/core/record.h"

/// The processes that mpirun or srun started together. Until `join` is called, and without a
/// launcher, the team is this process alone and MPI is never touched.
namespace skysift::team {

void join();

/// Ends MPI. After a failure it ends the other processes too, since they may be waiting.
void leave(int status);

int rank();
int size();

/// Replaces each process's values by the sum over all.
void sum(std::span<float> values);

/// The first process's value, on every process.
double first(double value);

/// Shares `make(i)`, for each i below `count`, among the processes and their threads, and hands
/// the results to `take` on the first process, in order. Only a few are held at a time.
void share(Index count, const std::function<std::vector<Record>(Index)>& make,
           const std::function<void(Index, std::vector<Record>&)>& take, const std::string& task);

/// While one of these lives, each process works alone.
class Apart {
 public:
  Apart();
  Apart(const Apart&) = delete;
  Apart& operator=(const Apart&) = delete;
  ~Apart();

 private:
  int rank_;
  int size_;
};

}  // namespace skysift::team
