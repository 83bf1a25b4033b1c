#pragma once

#include "skysift/learn/recipes/calibration.h"
#include "skysift/linear/signal_free.h"

namespace skysift {

/// What a network is given, in the order of nets::Shape. Only the two types below can make it.
class NetworkInput {
 public:
  int rows() const { return rows_; }
  int columns() const { return columns_; }
  const std::vector<Map>& planes() const { return planes_; }
  const std::vector<float>& context() const { return context_; }

 private:
  friend class SignalFreeInput;
  friend class DirectInput;
  explicit NetworkInput(const Basis& basis) : rows_(basis.rows), columns_(basis.columns) {}

  int rows_;
  int columns_;
  std::vector<Map> planes_;
  std::vector<float> context_;
};

/// Made of signal-free maps and the hits, so that no network can remove any signal.
class SignalFreeInput : public NetworkInput {
 public:
  /// Each map in the network's bands, with whatever else the model looks at.
  SignalFreeInput(const SignalFree& maps, const Model& model, const Calibration& calibration,
                  MapView hits);

  /// Each map whole, for a U-Net.
  SignalFreeInput(const SignalFree& maps, const Matrix& whitening);

 private:
  void add_temperature(const SignalFree& maps, const Calibration& calibration);
};

/// The channels themselves, signal and all. Its purpose is to show what is then lost.
class DirectInput : public NetworkInput {
 public:
  DirectInput(const Stack& stack, const Matrix& whitening);
};

}  // namespace skysift
