#include "skysift/grid/discs.h"

namespace skysift {

Discs::Discs(const Rings& pixels, double y, double radius) : curved_(pixels.curved()) {
  const double one_end = pixels.row_position(y - radius);
  const double other_end = pixels.row_position(y + radius);
  const int last = round_down(std::max(one_end, other_end));
  for (int row = round_down(std::min(one_end, other_end)); row <= last; ++row) {
    const Ring& ring = pixels.rings()[row];
    if (std::abs(ring.y - y) > radius) continue;
    double half_width = std::sqrt(square(radius) - square(ring.y - y));
    const double sines = curved_ ? std::sin(ring.y) * std::sin(y) : 1;
    if (curved_) {
      const double cosine = (std::cos(std::min(radius, kPi)) - std::cos(ring.y) * std::cos(y)) /
                            std::max(1e-12, sines);
      // Rounding must not drop the far side of a ring that lies wholly inside.
      const bool inside = radius > kPi - std::abs(kPi - ring.y - y);
      half_width = inside ? kPi + std::abs(ring.dx) : std::acos(std::clamp(cosine, -1.0, 1.0));
    }
    rows_.push_back({&ring, half_width / std::abs(ring.dx), haversine(pixels, std::abs(ring.y - y)),
                     sines, curved_ ? std::polar(1.0, ring.dx / 2) : 1});
  }
}

double haversine(const Rings& pixels, double distance) {
  return square(pixels.curved() ? std::sin(std::min(distance, kPi) / 2) : distance / 2);
}

double from_haversine(const Rings& pixels, double haversine) {
  return pixels.curved() ? 2 * std::asin(std::sqrt(std::clamp(haversine, 0.0, 1.0)))
                         : 2 * std::sqrt(haversine);
}

}  // namespace skysift
