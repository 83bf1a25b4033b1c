#pragma once

#include "skysift/simulate/cmb.h"
#include "skysift/simulate/galaxy.h"
#include "skysift/simulate/haloes.h"

namespace skysift {

/// A sky as the instrument saw it, and its signals at the output's beam: maps on the sphere, and
/// modes on a square, whose user picks among them.
struct Observation {
  std::vector<Planes> channels;
  Planes cmb;  ///< T, or E and B
  Map y;       ///< empty in polarization
  Map hits;    ///< the channels' geometric mean; empty if the noise is even on every sky
};

/// Makes skies on a canvas, and looks at them with the instrument. It holds what they all share.
class Observer {
 public:
  Observer(const Simulation& simulation, const Canvas& canvas, bool polarized);

  Observation observe(Index index) const;

 private:
  struct Signals {
    Planes cmb;
    Clusters clusters;
  };

  Cutout choose_place(Random random) const;
  Signals draw_signals(const Scene& scene, const Cutout& place) const;
  void add_foregrounds(Scene& scene, const Cutout& place, const Signals& signals) const;

  /// The modes that each channel sees through its beam. On the sphere a round trip through modes is
  /// not exact, so foregrounds that need no beam stay behind in the scene.
  std::vector<Planes> smooth(Scene& scene, const Signals& signals) const;
  float gain(const Scene& scene, int channel) const;

  /// What multiplies a channel's noise in each pixel; empty if that is 1. Sets `planes` to NaN
  /// where there are no hits.
  Map depth(const Cutout& place, const Map& uneven, int channel, Planes* planes = nullptr) const;

  /// White noise on the sphere goes into maps, and any other into modes.
  Filter noise_filter(const Scene& scene, int channel) const;
  bool in_pixels(const Filter& noise) const;
  Planes white_noise(const std::vector<Random>& streams, const Map& depth) const;
  void add_noise(Planes& modes, const Scene& scene, int channel, const Map& depth) const;

  /// Turns the modes into maps, and adds what stayed in pixels.
  void finish_sphere(Observation& seen, Scene& scene, const Cutout& place, const Map& uneven) const;

  const Simulation& simulation_;
  const Canvas& canvas_;
  bool polarized_;
  Cmb cmb_;
  Haloes haloes_;
  Galaxy galaxy_;
  std::vector<Band> bands_;
  Vector y_response_;
  Filter output_beam_;
  std::vector<Filter> beams_;
  std::vector<Filter> noise_;  // the square root of N_ell
};

}  // namespace skysift
