// The geometry of grids on the sphere. Their transforms are in harmonics/.
#include "skysift/grid/sphere.h"

#include <healpix_cxx/healpix_base.h>

#include <Eigen/QR>
#include <bit>
#include <map>
#include <mutex>

#include "skysift/core/quadrature.h"
#include "skysift/grid/fourier.h"
#include "skysift/grid/harmonics/transform.h"

namespace skysift {
namespace {

constexpr int kMaxNside = 8192;

std::vector<Ring> cut(const std::vector<Ring>& whole, const std::optional<Box>& box) {
  if (!box) return whole;
  std::vector<Ring> rings;
  for (Ring ring : whole) {
    if (ring.y < box->top || ring.y > box->bottom) continue;
    const double from_west = (box->west - ring.x0) / ring.dx;
    const double from_east = (box->east - ring.x0) / ring.dx;
    const double first = std::ceil(std::min(from_west, from_east));
    const int held = static_cast<int>(std::floor(std::max(from_west, from_east)) - first) + 1;
    if (held < ring.period) {
      ring.x0 += first * ring.dx;
      ring.count = std::max(1, held);
    }
    rings.push_back(ring);
  }
  return rings;
}

/// What to add to the weight of each northern ring so that multipoles up to 3 nside integrate
/// exactly. Equal weights err only at the pole and where the cap meets the belt, so only the rings
/// there are fitted. (HEALPix's own solver, over all rings, takes 10 s at nside 4096.)
Vector ring_corrections(int nside) {
  const Index n = nside;
  Eigen::ArrayXd z(2 * n);
  Eigen::ArrayXd share(2 * n);  // of the sphere, with the ring's southern twin
  std::vector<Index> fitted;
  for (Index i = 1; i <= 2 * n; ++i) {
    const double t = static_cast<double>(i) / nside;
    z[i - 1] = i < n ? 1 - t * t / 3 : (2 - t) * 2 / 3;
    share[i - 1] = std::min(t, 1.0) * (i == 2 * n ? 1 : 2) / (3 * nside);
    if (i <= 12 || std::abs(i - n) <= 6 || nside <= 32) fitted.push_back(i - 1);
  }
  Matrix design(3 * n / 2 + 1, count(fitted));
  Vector error(design.rows());
  Eigen::ArrayXd legendre = share;
  Eigen::ArrayXd before = Eigen::ArrayXd::Zero(2 * n);
  for (int ell = 0; ell <= 3 * nside; ++ell) {
    if (ell % 2 == 0) {
      design.row(ell / 2) = legendre(fitted).transpose();
      error[ell / 2] = (ell == 0 ? 1 : 0) - legendre.sum();
    }
    before = (2 * ell + 1.0) / (ell + 1) * z * legendre - ell / (ell + 1.0) * before;
    before.swap(legendre);
  }
  Vector corrections = Vector::Zero(2 * n);
  corrections(fitted) = Vector(design.completeOrthogonalDecomposition().solve(error));
  return corrections;
}

std::shared_ptr<const SphereGrid::Scheme> healpix_scheme(int nside) {
  const Vector weights = ring_corrections(nside);
  const Healpix_Base2 base(nside, RING, SET_NSIDE);
  std::vector<Ring> rings;
  for (int i = 1; i < 4 * nside; ++i) {
    int64 first = 0;
    int64 held = 0;
    double theta = 0;
    bool shifted = false;
    base.get_ring_info2(i, first, held, theta, shifted);
    const int n = static_cast<int>(held);
    rings.push_back({theta, shifted ? kPi / n : 0, 2 * kPi / n, n, n, kPi / (3.0 * nside * nside),
                     1 + weights[std::min(i, 4 * nside - i) - 1]});
  }
  return std::make_shared<SphereGrid::Scheme>(std::format("HEALPix, nside {}", nside), rings,
                                              3 * nside - 1, 2 * nside, nside);
}

/// The weights of rows among `n` equal steps from pole to pole: Fejer's first rule where the rows
/// straddle the poles, and Clenshaw-Curtis where they lie on them.
const Eigen::ArrayXd& car_weights(int n, bool on_poles) {
  static std::mutex mutex;
  static std::map<std::pair<int, bool>, Eigen::ArrayXd> made;  // every map of a sky asks again
  const std::scoped_lock lock(mutex);
  Eigen::ArrayXd& weights = made[{n, on_poles}];
  if (weights.size() > 0) return weights;
  weights.resize(on_poles ? n + 1 : n);
  const Index half = (weights.size() + 1) / 2;
  const Eigen::ArrayXd turn =
      2 *
      (2 * kPi / n * (Eigen::ArrayXd::LinSpaced(half, 0, half - 1) + (on_poles ? 0 : 0.5))).cos();
  Eigen::ArrayXd sum = Eigen::ArrayXd::Ones(half);
  Eigen::ArrayXd before = sum;
  Eigen::ArrayXd wave = turn / 2;
  for (int k = 1; 2 * k <= n; ++k) {
    sum -= (2 * k == n && on_poles ? 1 : 2) / (4.0 * k * k - 1) * wave;
    before = turn * wave - before;
    before.swap(wave);
  }
  if (on_poles) sum[0] /= 2;
  weights.head(half) = 2 * sum / n;
  weights.tail(half) = 2 * sum.reverse() / n;
  return weights;
}

/// The pixels that a ring needs for multipoles below `rows`. Orders past ell sin(theta) die fast,
/// so long rings, which fill memory, shorten towards the poles. They take only a few lengths, since
/// each needs a plan of FFTW's.
int ring_length(int rows, double sine) {
  constexpr double kLong = 2560;
  const int longest = 2 * fast_length(rows);
  const double needed = std::max({kLong, longest / 4.0, 2 * (rows * sine + 4 * std::cbrt(rows))});
  const int unit = static_cast<int>(std::bit_floor(static_cast<unsigned>(needed))) / 4;
  return std::min(longest, unit * static_cast<int>(std::ceil(needed / unit)));
}

}  // namespace

Box Box::grown(double margin) const {
  const double narrowest = std::min(std::sin(top - margin), std::sin(bottom + margin));
  const bool over_pole = top - margin <= 0 || bottom + margin >= kPi;
  const double sideways = over_pole ? kPi : std::min(kPi, margin / narrowest);
  return {top - margin, bottom + margin, west - sideways, east + sideways};
}

SphereGrid::SphereGrid(std::shared_ptr<const Scheme> scheme, std::optional<Box> box)
    : Grid(cut(scheme->rings, box), true), scheme_(std::move(scheme)), box_(box) {
  if (whole()) box_.reset();
}

SphereGridPtr SphereGrid::over(std::optional<Box> box) const {
  return std::make_shared<SphereGrid>(scheme_, box);
}

std::string SphereGrid::describe() const {
  return box_ ? std::format("{}, {} pixels", scheme_->name, size()) : scheme_->name;
}

const harmonics::Plan& SphereGrid::plan() const {
  std::call_once(planned_, [&] { plan_.emplace(*this); });
  return *plan_;
}

std::vector<Modes> SphereGrid::analyse(Spin spin, const std::vector<MapView>& maps,
                                       const Basis& basis, const Window& window) const {
  return harmonics::analyse(plan(), spin, maps, basis, window);
}

std::vector<Map> SphereGrid::synthesise(Spin spin, const std::vector<MapView>& modes,
                                        const Basis& basis, const Window& window) const {
  return harmonics::synthesise(plan(), spin, modes, basis, window);
}

Window SphereGrid::pixel_window(int lmax) const {
  if (nside() == 0) return Grid::pixel_window(lmax);
  // The shapes of HEALPix pixels do not depend on their size, so a coarse octant stands for all.
  constexpr int kSample = 32;
  const Healpix_Base base(kSample, RING, SET_NSIDE);
  std::vector<std::array<Eigen::Vector2d, 2>> edges;
  std::vector<vec3> corners;
  for (int pixel = 0; pixel < base.Npix(); ++pixel) {
    if (base.pix2ang(pixel).phi >= kPi / 2 - 1e-9 || pixel % 2 == 1) continue;
    base.boundaries(pixel, 1, corners);
    const double scale = 0.5 * kSample / nside();
    const vec3 a = (corners[1] - corners[0] + corners[2] - corners[3]) * scale;
    const vec3 b = (corners[3] - corners[0] + corners[2] - corners[1]) * scale;
    edges.push_back({Eigen::Vector2d(a.Length(), 0),
                     Eigen::Vector2d(dotprod(a, b), crossprod(a, b).Length()) / a.Length()});
  }
  return window_of_pixels(edges, lmax);
}

GridPtr SphereGrid::coarsened(int lmax) const {
  // Gauss-Legendre rings are exact with half of HEALPix's rings. The few extra ones hold the
  // product of a band with smooth weights.
  const int rows = lmax + 1 + std::min(32, lmax / 4 + 4);
  std::vector<Ring> rings;
  for (const Node& node : gauss_legendre(rows)) {
    const int columns = ring_length(rows, std::sqrt(1 - square(node.x)));
    const double dx = 2 * kPi / columns;
    rings.push_back({std::acos(node.x), 0, dx, columns, columns, node.weight * dx});
  }
  return std::make_shared<SphereGrid>(
      std::make_shared<Scheme>("Gauss-Legendre", std::move(rings), lmax, lmax),
      box_ ? std::optional(box_->grown(20 * kPi / rows)) : std::nullopt);
}

GridPtr SphereGrid::padded(bool /*polarized*/) const {
  if (!box_) return shared_from_this();
  return over(box_->grown(std::max(32 * pixel_size(), 0.1 * (box_->bottom - box_->top))));
}

bool SphereGrid::aligned(const Grid& other) const {
  const auto* sphere = dynamic_cast<const SphereGrid*>(&other);
  if (sphere == nullptr || sphere->scheme_->name != scheme_->name) return false;
  const Rings all(scheme_->rings, true);
  const Point theirs = other.point(other.size() / 2);
  return all.distance(all.point(all.nearest(theirs)), theirs) < 1e-3 * pixel_size();
}

SphereGridPtr healpix_grid(int nside, std::optional<Box> box) {
  if (nside < 1 || nside > kMaxNside) refuse("nside {} is outside 1 to {}", nside, kMaxNside);
  static std::mutex mutex;
  static std::map<int, std::shared_ptr<const SphereGrid::Scheme>> schemes;
  const std::scoped_lock lock(mutex);
  auto& scheme = schemes[nside];
  if (!scheme) scheme = healpix_scheme(nside);
  return std::make_shared<SphereGrid>(scheme, box);
}

Box healpix_box(int nside, std::span<const int64_t> pixels) {
  constexpr int kSectors = 3600;
  const Healpix_Base2 base(nside, RING, SET_NSIDE);
  std::vector<bool> used(kSectors);
  Box box{kPi, 0, 0, 0};
  for (const int64_t pixel : pixels) {
    const pointing place = base.pix2ang(pixel);
    box.top = std::min(box.top, place.theta - 1e-9);
    box.bottom = std::max(box.bottom, place.theta + 1e-9);
    used[static_cast<int>(place.phi / (2 * kPi) * kSectors) % kSectors] = true;
  }
  int widest = -1;  // the box is what the widest gap in longitude leaves
  for (int sector = 0, gap = 0; sector < 2 * kSectors; ++sector) {
    if (used[sector % kSectors] && gap > widest) {
      widest = gap;
      box.west = 2 * kPi * (sector % kSectors) / kSectors - 1e-9;
    }
    gap = used[sector % kSectors] ? 0 : gap + 1;
  }
  box.east = box.west + 2 * kPi * (kSectors - widest) / kSectors + 2e-9;
  return box;
}

SphereGridPtr car_grid(int rows, int columns, Point first, Point step) {
  const int period = static_cast<int>(std::lround(2 * kPi / std::abs(step.x)));
  const double dx = std::copysign(2 * kPi / period, step.x);
  const double dy = std::abs(step.y);
  const double last_y = first.y + (rows - 1) * step.y;
  const double last_x = first.x + (columns - 1) * dx;
  if (columns > period || std::min(first.y, last_y) < -dy / 100 ||
      std::max(first.y, last_y) > kPi + dy / 100) {
    refuse("the CAR image reaches past a pole, or more than once round the sky");
  }
  const int steps = static_cast<int>(std::lround(kPi / dy));
  const double offset = std::abs(std::remainder(first.y / dy, 1.0));
  const bool regular =
      std::abs(steps * dy - kPi) < dy / 100 && std::min(offset, 0.5 - offset) < 0.01;
  const bool on_poles = offset < 0.25;
  std::vector<Ring> rings;
  for (int row = -steps - 1; row <= steps + 1; ++row) {
    const double y = first.y + row * step.y;
    if (y < -dy / 100 || y > kPi + dy / 100) continue;
    const double theta = std::clamp(y, 0.0, kPi);
    const double weight =
        regular
            ? car_weights(steps, on_poles)[std::lround(theta * steps / kPi - (on_poles ? 0 : 0.5))]
            : std::sin(theta) * dy;
    rings.push_back({theta, first.x, dx, period, period, weight * std::abs(dx)});
  }
  const int lmax = std::min(steps, period / 2) - 1;
  const Box box{std::min(first.y, last_y) - dy / 2, std::max(first.y, last_y) + dy / 2,
                std::min(first.x, last_x) - std::abs(dx) / 2,
                std::max(first.x, last_x) + std::abs(dx) / 2};
  const std::string name =
      std::format("CAR, {:.6g} x {:.6g} arcmin", dy / kArcmin, std::abs(dx) / kArcmin);
  return std::make_shared<SphereGrid>(
      std::make_shared<SphereGrid::Scheme>(name, std::move(rings), lmax, 2 * lmax / 3), box);
}

}  // namespace skysift
