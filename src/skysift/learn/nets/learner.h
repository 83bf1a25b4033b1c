#pragma once

#include <functional>

#include "skysift/learn/nets/network.h"

namespace skysift::nets {

struct Batch {
  Input input;
  Tensor target;  ///< (batch, y, x)
  Tensor weight;  ///< of each example's squared error

  /// (batch, map, y, x): maps of which the error may hold any constant share; undefined for none.
  Tensor excused = {};
};

struct LearnerOptions {
  /// Hidden layers follow orthogonalised momentum (Muon), which needs several times fewer steps
  /// than Adam. Without it, all layers follow plain Adam, as in the paper.
  bool orthogonal = false;
  double adam_rate = 1e-3;
  double orthogonal_rate = 0.01;
  double weight_decay = 0;
  double large_scale_weight = 0;  ///< see `losses`

  /// Runs `work(i)` for each i below `count`, perhaps in parallel.
  std::function<void(int64_t count, const std::function<void(int64_t)>& work)> for_each;

  /// Replaces a flat tensor of gradients by its mean over the processes; empty for one process.
  std::function<void(Tensor& flat)> average;
};

/// Trains a network, one step at a time.
class Learner {
 public:
  Learner(Network& network, LearnerOptions options);

  /// Takes a step on `shards` batches, each made and differentiated on its own thread: for a
  /// small network that is quicker than sharing out every layer. Returns the mean loss.
  double step(int shards, const std::function<Batch(int)>& batch, double rate_scale);

  /// The optimiser's memory, for checkpoints.
  std::map<std::string, Tensor>& state() { return state_; }

 private:
  void update(size_t index, const Tensor& gradient, double rate_scale);

  Network* network_;
  LearnerOptions options_;
  std::vector<std::string> names_;
  std::vector<Tensor> parameters_;
  std::map<std::string, Tensor> state_;
};

/// Each example's map (batch, y, x), less its projection on each of the `excused` maps in turn.
Tensor without_excused(Tensor maps, const Tensor& excused);

/// Each example's weighted mean squared error. The error's means over blocks of 4 x 4 and of
/// 16 x 16 pixels each count `large_scale_weight` times more.
Tensor losses(Network& network, const Batch& batch, double large_scale_weight, bool training);

}  // namespace skysift::nets
