#pragma once

#include <random>

#include "skysift/learn/model.h"
#include "skysift/learn/nets/learner.h"
#include "skysift/sky/patch_set.h"

namespace skysift {

/// Examples held in memory, at half precision. Where a set does not fit, or has no end, the oldest
/// give way to new ones as training goes on.
class Pool {
 public:
  /// Draws on `size` patches of a set, from `first` and `stride` apart.
  Pool(const Model& model, const PatchSet& set, Index first, Index size, Index stride = 1);

  Index size() const { return std::ssize(held_); }
  Index capacity() const { return capacity_; }

  /// How many patches have been read, counting repeats.
  Index read() const { return read_; }

  /// Whether it holds all its patches.
  bool complete() const { return size() == available_; }

  /// Reads on until `read()` is `total`; what would be pushed out again is skipped.
  void read_until(Index total);

  /// Random crops of random examples, under one random symmetry.
  nets::Batch sample(std::mt19937_64& random, int examples, int crop, at::Device device) const;

  /// One example, whole.
  nets::Batch whole(Index index, at::Device device) const;

 private:
  nets::Batch make(Index patch) const;

  const Model& model_;
  const PatchSet& set_;
  Index first_;
  Index available_;
  Index stride_;
  Index capacity_;
  Index read_ = 0;
  std::vector<nets::Batch> held_;
};

}  // namespace skysift
