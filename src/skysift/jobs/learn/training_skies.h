#pragma once

#include "skysift/learn/train.h"

namespace skysift {

/// Trains a model for a user's sky, on simulated patches that match its instrument and the levels
/// of noise and foregrounds that its signal-free maps show.
Model train_for_sky(Sky sky, const IlcOptions& signal, const TrainOptions& options,
                    const Stopwatch& clock = {}, const Checkpoints& checkpoints = {});

}  // namespace skysift
