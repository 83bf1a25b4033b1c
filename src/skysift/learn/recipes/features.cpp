#include "skysift/learn/recipes/features.h"

namespace skysift {
namespace {

/// The noise's variance, over that at the mean number of hits; or zeros, which stand for unknown.
Map noise_variance(MapView hits, Index size) {
  Map variance(size);
  if (hits.empty()) return variance;
  const Eigen::ArrayXf seen = (array(hits) > 0).select(array(hits), 0.0F);
  if (const float mean = seen.mean(); mean > 0) array(variance) = mean / seen.max(0.01F * mean);
  return variance;
}

Window without_mean(const Basis& basis) {
  Window window = all_pass(basis.lmax);
  window[0] = 0;
  return window;
}

}  // namespace

SignalFreeInput::SignalFreeInput(const SignalFree& maps, const Matrix& whitening)
    : NetworkInput(maps.basis()) {
  planes_ = maps.maps(whitening, without_mean(maps.basis()));
}

SignalFreeInput::SignalFreeInput(const SignalFree& maps, const Model& model,
                                 const Calibration& calibration, MapView hits)
    : NetworkInput(maps.basis()) {
  const Index p = maps.size();
  for (int part = 0; part < (model.polarized ? 3 : 1); ++part) {  // the scalar maps, then Q, then U
    for (int band = 0; band < kScales; ++band) {
      const int scale = part == 0 ? band : kScales + band;
      const Matrix mixing = calibration.whitening.middleCols(scale * p, p);
      const Window window = scale_window(scale, maps.grid());
      for (Map& map :
           part == 0 ? maps.maps(mixing, window) : maps.stokes_maps(part - 1, mixing, window)) {
        planes_.push_back(std::move(map));
      }
    }
  }
  // Far from the training set, the network's answer for its edge is safer than an extrapolation.
  for (const double value : calibration.context)
    context_.push_back(static_cast<float>(std::clamp(value, -4.0, 4.0)));
  if (model.temperature) add_temperature(maps, calibration);
  if (model.hits) planes_.push_back(noise_variance(hits, maps.grid().size()));
}

void SignalFreeInput::add_temperature(const SignalFree& maps, const Calibration& calibration) {
  const Index p = maps.size();
  const size_t first = planes_.size();
  for (int scale = 0; scale < kScales && maps.stokes_parts() > 2; ++scale) {
    for (Map& map : maps.stokes_maps(2, calibration.whitening.middleCols(scale * p, p),
                                     scale_window(scale, maps.grid()))) {
      planes_.push_back(std::move(map));
    }
  }
  planes_.resize(first + kScales * p, Map(maps.grid().size()));
  // T's ratios are the clue. Its brightness against Q and U's says nothing of the spectra.
  const float rms = std::sqrt(array(planes_[first]).square().mean());
  for (Map& map : std::span(planes_).subspan(first)) array(map) /= rms > 0 ? rms : 1;
}

DirectInput::DirectInput(const Stack& stack, const Matrix& whitening) : NetworkInput(*stack.basis) {
  const Window window = without_mean(*stack.basis);
  for (const auto& row : whitening.rowwise())
    planes_.push_back(stack.grid->to_map(stack.combine(row), *stack.basis, window));
}

}  // namespace skysift
