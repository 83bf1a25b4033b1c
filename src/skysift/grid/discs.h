#pragma once

#include <complex>
#include <utility>

#include "skysift/grid/rings.h"

namespace skysift {

/// The pixels within one radius of points that share their y, and so most of the trigonometry.
class Discs {
 public:
  Discs(const Rings& pixels, double y, double radius);

  /// Calls `visit(pixel, haversine)` for each pixel of the disc around `x`.
  template <class Visit>
  void visit(double x, Visit visit) const {
    for (const Row& row : rows_) {
      const Ring& ring = *row.ring;
      const double middle = ring.position(x);
      int begin = -round_down(row.half_width - middle);
      int end = round_down(middle + row.half_width) + 1;
      if (ring.closed()) {
        end = std::min(end, begin + ring.count);
      } else {
        begin = std::max(begin, 0);
        end = std::min(end, ring.count);
      }
      // Half the difference in x, or on the sphere its sine, which obeys a recurrence.
      const double half = (ring.x0 + begin * ring.dx - x) / 2;
      double across = half;
      double before = half - ring.dx / 2;
      if (curved_) {
        across = std::sin(half);
        before = across * row.turn.real() - std::cos(half) * row.turn.imag();
      }
      for (int i = begin; i < end; ++i) {
        visit(ring.pixel(i), row.along + row.sines * square(across));
        before = std::exchange(across, 2 * row.turn.real() * across - before);
      }
    }
  }

 private:
  struct Row {
    const Ring* ring;
    double half_width;  // in pixels
    double along;       // the haversine of the difference in y
    double sines;
    std::complex<double> turn;  // by half a pixel
  };

  bool curved_;
  std::vector<Row> rows_;
};

/// The square of half the chord over a distance, and back. On a plane the chord is the distance.
double haversine(const Rings& pixels, double distance);
double from_haversine(const Rings& pixels, double haversine);

}  // namespace skysift
