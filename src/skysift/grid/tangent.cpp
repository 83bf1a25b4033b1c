// Transforms between pixels on the sphere and the cosines of a plane that touches it. They are
// non-uniform FFTs (Barnett, Magland & af Klinteberg 2019), in an equal-area projection.
#include "skysift/grid/tangent.h"

#include <Eigen/Geometry>

#include "skysift/core/parallel.h"
#include "skysift/grid/flat.h"
#include "skysift/grid/fourier.h"
#include "skysift/grid/frames.h"
#include "skysift/grid/sphere.h"

namespace skysift {
namespace {

/// In radians from the centre, where the projection stretches lengths by 0.5%.
constexpr double kLargestField = 0.2;

/// The kernel's width on a mesh that is twice as fine as the modes need. It errs by 1e-5.
constexpr int kSpan = 6;
using Span = Eigen::Array<float, kSpan, 1>;

double gridding_kernel(double x) {
  const double z = 1 - square(2 * x / kSpan);
  return z > 0 ? std::exp(2.3 * kSpan * (std::sqrt(z) - 1)) : 0;
}

/// The kernel at the nodes around a point that lies `t` of the way from one to the next.
Span kernel_around(double t) {
  constexpr int kPhases = 512;
  static const std::vector<Span> kTable = [] {
    std::vector<Span> table(kPhases + 2);
    for (int phase = 0; phase < count(table); ++phase) {
      for (int i = 0; i < kSpan; ++i)
        table[phase][i] =
            static_cast<float>(gridding_kernel(i + 1 - kSpan / 2.0 - 1.0 * phase / kPhases));
    }
    return table;
  }();
  const int phase = static_cast<int>(t * kPhases);
  const auto rest = static_cast<float>(t * kPhases - phase);
  return (1 - rest) * kTable[phase] + rest * kTable[phase + 1];
}

/// What undoes the kernel's smoothing, for the first `cosines` along an axis of `nodes`.
Eigen::ArrayXf sharpening(int cosines, int nodes) {
  constexpr int kSteps = 4 * kSpan;
  Eigen::ArrayXd kept = Eigen::ArrayXd::Zero(cosines);
  const Eigen::ArrayXd waves =
      (Eigen::ArrayXd::LinSpaced(cosines, 0, cosines - 1) * kPi / nodes).min(kPi / 2);
  for (int step = 0; step < kSteps; ++step) {
    const double x = (step + 0.5) * kSpan / (2 * kSteps);
    kept += gridding_kernel(x) * kSpan / kSteps * (waves * x).cos();
  }
  return kept.inverse().cast<float>();
}

/// A rectangle with north up and east to the left, centred where it touches the sphere.
struct Plane {
  Eigen::Vector3d centre;
  Eigen::Vector3d south;
  double height = 0;
  double width = 0;

  Point project(const Eigen::Vector3d& place) const {
    const double scale = std::sqrt(2 / std::max(1e-9, 1 + place.dot(centre)));
    return {-scale * place.dot(south), -scale * place.dot(centre.cross(south))};
  }

  /// The factor that refers Q + iU at a point to the plane's axes.
  std::complex<float> turn(Point point, const Eigen::Vector3d& place) const {
    const Eigen::Vector3d carried =
        south - place.dot(south) / (1 + place.dot(centre)) * (place + centre);
    const Eigen::Vector3d east(-std::sin(point.x), std::cos(point.x), 0);
    return std::complex<float>(
        square(std::complex(carried.dot(east.cross(place)), -carried.dot(east))));
  }

  /// The nodes that hold multipoles up to `lmax`, each sampled `times` as finely as it needs.
  FlatGrid mesh(int lmax, int times) const {
    const auto nodes = [&](double side) {
      const int least = times * (static_cast<int>(lmax * side / kPi) + kSpan);
      return times == 1 ? least : fast_length(least);
    };
    return {nodes(height), nodes(width), height / nodes(height), width / nodes(width),
            StokesAxes::kSky};
  }
};

/// Where one pixel meets a mesh. The mesh's edges act as mirrors, as they do for its cosines.
struct Contact {
  Contact(const FlatGrid& mesh, Point at) {
    const auto along = [](double position, int nodes, std::array<Index, kSpan>& indices) {
      const int left = round_down(position);
      for (int i = 0; i < kSpan; ++i) {
        const int node = left + 1 - kSpan / 2 + i;
        indices[i] = node < 0 ? -1 - node : std::min(node, 2 * nodes - 1 - node);
      }
      return kernel_around(position - left);
    };
    const Ring& first = mesh.rings()[0];
    down = along((at.y - first.y) / mesh.row_spacing(), mesh.rows(), rows);
    across = along(first.position(at.x), mesh.columns(), columns);
    for (Index& row : rows) row *= mesh.columns();
  }

  float read(const Map& nodes) const {
    float sum = 0;
    for (int j = 0; j < kSpan; ++j) {
      float part = 0;
      for (int i = 0; i < kSpan; ++i) part += across[i] * nodes[rows[j] + columns[i]];
      sum += down[j] * part;
    }
    return sum;
  }

  void add(float value, Map& nodes) const {
    for (int j = 0; j < kSpan; ++j) {
      for (int i = 0; i < kSpan; ++i) nodes[rows[j] + columns[i]] += value * down[j] * across[i];
    }
  }

  std::array<Index, kSpan> rows{};
  std::array<Index, kSpan> columns{};
  Span down;
  Span across;
};

class TangentGrid : public SphereGrid {
 public:
  TangentGrid(std::shared_ptr<const Scheme> scheme, const Box& box, Plane plane)
      : SphereGrid(std::move(scheme), box), plane_(std::move(plane)), places_(size()) {
    parallel_for(count(rings()), [&](Index row) {
      const Ring& ring = rings()[row];
      for (int i = 0; i < ring.count; ++i) {
        const Point point{ring.y, ring.x0 + i * ring.dx};
        const Eigen::Vector3d place = unit_vector(point);
        places_[ring.first + i] = {plane_.project(place), plane_.turn(point, place)};
      }
    });
  }

  BasisPtr basis(int lmax) const override { return plane_.mesh(lmax, 1).basis(lmax); }

  std::vector<Modes> analyse(Spin spin, const std::vector<MapView>& maps, const Basis& basis,
                             const Window& window) const override {
    const FlatGrid mesh = plane_.mesh(count(window), 2);
    const int planes = spin == Spin::kTwo ? 2 : 1;
    std::vector<Map> nodes(maps.size(), Map(mesh.size()));
    parallel_for(count(maps) / planes, [&](Index field) {
      const Index k = planes * field;
      for (const Ring& ring : rings()) {
        const auto weight =
            static_cast<float>(ring.area * ring.quadrature / square(mesh.pixel_size()));
        visit_contacts(ring, mesh, [&](Index i, const Contact& contact) {
          if (planes == 1) return contact.add(weight * maps[k][i], nodes[k]);
          const auto turned = weight * places_[i].turn * std::complex(maps[k][i], maps[k + 1][i]);
          contact.add(turned.real(), nodes[k]);
          contact.add(turned.imag(), nodes[k + 1]);
        });
      }
    });
    std::vector<Modes> modes = mesh.analyse(spin, views(nodes), basis, window);
    sharpen(modes, basis, mesh);
    return modes;
  }

  std::vector<Map> synthesise(Spin spin, const std::vector<MapView>& modes, const Basis& basis,
                              const Window& window) const override {
    const FlatGrid mesh = plane_.mesh(count(window), 2);
    std::vector<Modes> sharp;
    for (const MapView one : modes) sharp.emplace_back(one.begin(), one.end());
    sharpen(sharp, basis, mesh);
    const std::vector<Map> nodes = mesh.synthesise(spin, views(sharp), basis, window);
    std::vector<Map> maps(modes.size(), Map(size()));
    parallel_for(count(rings()), [&](Index row) {
      visit_contacts(rings()[row], mesh, [&](Index i, const Contact& contact) {
        for (size_t k = 0; k < maps.size(); ++k) maps[k][i] = contact.read(nodes[k]);
        for (size_t k = 0; k < maps.size() && spin == Spin::kTwo; k += 2) {
          const auto turned = std::conj(places_[i].turn) * std::complex(maps[k][i], maps[k + 1][i]);
          maps[k][i] = turned.real();
          maps[k + 1][i] = turned.imag();
        }
      });
    });
    return maps;
  }

  /// Rings of nearly square pixels, as fine as a flat grid's would be.
  GridPtr coarsened(int lmax) const override {
    const double side = kPi / (1.25 * lmax + 8 * kPi / std::min(plane_.height, plane_.width));
    const double top = std::max(0.0, box()->top);
    const double bottom = std::min(kPi, box()->bottom);
    const int rows = static_cast<int>(std::ceil((bottom - top) / side));
    const double dy = (bottom - top) / rows;
    std::vector<Ring> rings;
    for (int row = 0; row < rows; ++row) {
      const double y = top + (row + 0.5) * dy;
      const int period = static_cast<int>(std::ceil(2 * kPi * std::sin(y) / side));
      const double dx = 2 * kPi / period;
      rings.push_back({y, 0, dx, period, period, dy * dx * std::sin(y)});
    }
    return std::make_shared<TangentGrid>(
        std::make_shared<Scheme>("even rings", std::move(rings), lmax, lmax), *box(), plane_);
  }

 private:
  struct Place {
    Point at;
    std::complex<float> turn;
  };

  template <class Visit>
  void visit_contacts(const Ring& ring, const FlatGrid& mesh, Visit visit) const {
    for (Index i = ring.first; i < ring.first + ring.count; ++i) {
      const Point at = places_[i].at;
      if (2 * std::abs(at.y) < plane_.height && 2 * std::abs(at.x) < plane_.width)
        visit(i, Contact(mesh, at));
    }
  }

  static void sharpen(std::vector<Modes>& modes, const Basis& basis, const FlatGrid& mesh) {
    const Eigen::ArrayXf down = sharpening(basis.rows, mesh.rows());
    const Eigen::ArrayXf across = sharpening(basis.columns, mesh.columns());
    for (Modes& one : modes) {
      for (Index row = 0; row < basis.rows && !one.empty(); ++row)
        array(one).segment(row * basis.columns, basis.columns) *= down[row] * across;
    }
  }

  Plane plane_;
  std::vector<Place> places_;
};

}  // namespace

GridPtr with_local_modes(const Grid& field) {
  const auto* sphere = dynamic_cast<const SphereGrid*>(&field);
  if (sphere == nullptr || !sphere->box() || field.area() > kPi * square(kLargestField))
    return nullptr;
  const Box& box = *sphere->box();
  Point middle{(box.top + box.bottom) / 2, (box.west + box.east) / 2};
  if (box.top <= 0 || box.bottom >= kPi) middle.y = box.top <= 0 ? 0 : kPi;
  Plane plane{unit_vector(middle), unit_vector({middle.y + kPi / 2, middle.x})};
  for (const Ring& ring : field.rings()) {
    for (int i = 0; i < ring.count; ++i) {
      const Point at = plane.project(unit_vector({ring.y, ring.x0 + i * ring.dx}));
      if (square(at.y) + square(at.x) > square(kLargestField)) return nullptr;
      plane.height = std::max(plane.height, 2 * std::abs(at.y) + field.pixel_size());
      plane.width = std::max(plane.width, 2 * std::abs(at.x) + field.pixel_size());
    }
  }
  return std::make_shared<TangentGrid>(sphere->scheme(), box, std::move(plane));
}

}  // namespace skysift
