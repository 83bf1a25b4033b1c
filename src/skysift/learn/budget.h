#pragma once

#include "skysift/core/team.h"
#include "skysift/learn/train.h"

namespace skysift {

/// How far a run has come, in steps or in time. All processes follow the first one's clock.
class Budget {
 public:
  Budget(const TrainOptions& options, const Stopwatch& clock, double spent)
      : steps_(options.steps), total_(60 * options.minutes), clock_(clock), spent_(spent) {}

  bool timed() const { return steps_ < 0; }
  double seconds() const { return team::first(spent_ + clock_.seconds()); }
  double total() const { return total_; }

  /// Starts the count of training itself, and keeps `reserve` seconds for what follows it.
  void begin(double start, double reserve) {
    start_ = start;
    end_ = total_ - reserve;
  }

  double fraction(int step) const {
    if (!timed()) return steps_ == 0 ? 1 : static_cast<double>(step) / steps_;
    return end_ > start_ ? (seconds() - start_) / (end_ - start_) : 1;
  }

 private:
  int steps_;
  double total_;
  const Stopwatch& clock_;
  double spent_;
  double start_ = 0;
  double end_ = 0;
};

}  // namespace skysift
