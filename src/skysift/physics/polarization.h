#pragma once

// This header includes nothing, so that learn/nets can use it and still need LibTorch alone.
namespace skysift {

/// Relates Q and U to E and B for a wave on a plane. `Real` is a number, or a tensor of many.
/// Turning E and B with the opposite sine gives Q and U back.
template <class Real>
struct WaveTurn {
  Real cosine;  ///< of twice the wave's angle from the x axis towards y
  Real sine;

  /// A wave of zero frequency is not turned.
  static WaveTurn of_wave(const Real& ky, const Real& kx) {
    const Real scale = 2 * ky / (kx * kx + ky * ky + 1e-30);
    return {1 - scale * ky, scale * kx};
  }

  template <class Wave>
  Wave e(const Wave& q, const Wave& u) const {
    return q * cosine + u * sine;
  }

  template <class Wave>
  Wave b(const Wave& q, const Wave& u) const {
    return u * cosine - q * sine;
  }
};

}  // namespace skysift
