#pragma once

#include <algorithm>
#include <vector>

#include "skysift/simulate/random.h"

namespace skysift {

/// Objects of about one flux.
struct FluxBin {
  double flux;
  double number;    ///< expected on the canvas
  double size = 0;  ///< for haloes: theta_500 in radians
};

/// Objects too many to draw one by one: the brightest are drawn, and the rest stand for a Gaussian
/// field.
struct Population {
  std::vector<FluxBin> bright;
  std::vector<FluxBin> faint;

  /// Keeps at most `budget` objects, on average, among the bright.
  Population(std::vector<FluxBin> bins, double budget) {
    std::ranges::stable_sort(bins, std::greater(), &FluxBin::flux);
    for (const FluxBin& bin : bins) {
      const double taken = std::min(bin.number, budget);
      budget -= taken;
      if (taken > 0) bright.push_back({bin.flux, taken, bin.size});
      if (taken < bin.number) faint.push_back({bin.flux, bin.number - taken, bin.size});
    }
  }

  /// Calls `visit(bin)` for each bright object: a Poisson process along the cumulative counts.
  template <class Visit>
  void draw(Random& random, Visit visit) const {
    double wait = -std::log(random.uniform());
    for (const FluxBin& bin : bright) {
      while (wait < bin.number) {
        visit(bin);
        wait -= std::log(random.uniform());
      }
      wait -= bin.number;
    }
  }
};

/// The sum of the squared fluxes; over the canvas's area, that is C_ell.
inline double summed_squares(const std::vector<FluxBin>& bins) {
  double sum = 0;
  for (const FluxBin& bin : bins) sum += bin.number * square(bin.flux);
  return sum;
}

}  // namespace skysift
