#pragma once

#include "skysift/analysis/noise.h"
#include "skysift/linear/solution.h"
#include "skysift/simulate/simulation.h"

namespace skysift {

/// Simulates the parts of a sky, each as its own channels would see it, for saved weights.
/// Each draw depends only on its `random`.
class MockSky {
 public:
  /// `beam` is that of the weights' output. The noise is like the splits', or white at a `depth`.
  /// With `match`, foregrounds are fitted to the data.
  MockSky(Sky sky, Record weights, Window beam, std::vector<double> depth, bool match);

  /// The data and the weights to use with the draws. Where a strip is worked on as a plane, its
  /// coarser channels have already been brought to its pixels.
  const Sky& data() const { return data_; }
  const Record& weights() const { return weights_; }

  /// The signal under a draw of the calibration errors, and the maps that the output should hold.
  /// It is Gaussian with these spectra (of T, or of E and B), or without them the clusters' y.
  std::pair<Sky, std::vector<Map>> signal(const Random& random,
                                          const std::vector<Window>& spectra) const;

  Sky noise(const Random& random) const;

  /// All else that the sky holds; for y, that includes the CMB.
  Sky foregrounds(const Random& random) const;

 private:
  using Fields = std::vector<Modes>;  // of T, or of E and B

  bool polarized() const { return options_.field != Field::kT; }
  void match_foregrounds();
  Simulation simulation_of(const Random& random) const;

  /// The modes of each channel of a simulation, or else of one of its true maps.
  std::vector<Fields> simulate(const Simulation& simulation, const std::string& truth) const;

  /// The maps that channels make of these modes, which are in uK_CMB and have no beam.
  Sky observe(std::vector<Fields> channels) const;
  Map pixels_of(const Channel& channel, Map map) const;
  Window window_of(const Channel& channel, Window beam) const;
  Sky sky_of(std::vector<Stokes> maps) const;

  Record weights_;
  IlcOptions options_;
  Window beam_;
  std::vector<double> depth_;
  Sky data_;
  Sky worked_;    // the channels without maps, on the grids that they are worked on
  GridPtr grid_;  // the finest of those, with a margin
  BasisPtr basis_;
  std::optional<NoiseModel> noise_;
  Simulation matched_;
};

}  // namespace skysift
