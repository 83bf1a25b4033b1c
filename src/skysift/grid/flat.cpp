#include "skysift/grid/flat.h"

#include "skysift/core/parallel.h"
#include "skysift/grid/fourier.h"
#include "skysift/grid/stokes_waves.h"

namespace skysift {
namespace {

std::vector<Ring> flat_rings(int rows, int columns, double dy, double dx) {
  if (rows < 2 || columns < 2) refuse("an image of {} x {} pixels is too small", rows, columns);
  if (!(std::min(dy, dx) >= 0.01 * kArcmin && std::max(dy, dx) <= 1200 * kArcmin)) {
    refuse("a pixel of {:g} arcmin is outside 0.01 to 1200", dx / kArcmin);
  }
  std::vector<Ring> rings;
  rings.reserve(rows);
  for (int row = 0; row < rows; ++row) {
    rings.push_back(
        {(row - (rows - 1) / 2.0) * dy, -(columns - 1) / 2.0 * dx, dx, columns, 0, dy * dx});
  }
  return rings;
}

/// Calls `visit(pixel, mode, factor)` for the cosines that a grid shares with a basis.
template <class Visit>
void visit_cosines(const FlatGrid& grid, const Basis& basis, const Window& window, Visit visit) {
  const Index columns = grid.columns();
  for (Index y = 0; y < std::min(grid.rows(), basis.rows); ++y) {
    for (Index x = 0; x < std::min(grid.columns(), basis.columns); ++x) {
      const Index mode = y * basis.columns + x;
      if (basis.ell[mode] >= count(window)) break;
      visit(y * columns + x, mode, static_cast<float>(window[basis.ell[mode]]));
    }
  }
}

std::vector<Map> rotate_pairs(const FlatGrid& grid, const std::vector<MapView>& maps, int sense) {
  std::vector<Map> turned(maps.size());
  parallel_for(count(maps) / 2, [&](Index k) {
    std::ranges::move(grid.rotate_stokes(maps[2 * k], maps[2 * k + 1], sense), &turned[2 * k]);
  });
  return turned;
}

}  // namespace

FlatGrid::FlatGrid(int rows, int columns, double dy, double dx, StokesAxes axes)
    : Grid(flat_rings(rows, columns, dy, dx), false), dy_(dy), dx_(dx), axes_(axes) {}

std::string FlatGrid::describe() const {
  return std::format("flat, {} x {} pixels of {:.5g} arcmin", rows(), columns(),
                     pixel_size() / kArcmin);
}

int FlatGrid::lmax() const { return static_cast<int>(std::hypot(kPi / dy_, kPi / dx_)) + 1; }

BasisPtr FlatGrid::basis(int lmax) const {
  const std::scoped_lock lock(mutex_);
  if (last_basis_ && last_basis_->lmax == lmax) return last_basis_;
  auto basis = std::make_shared<Basis>();
  basis->lmax = lmax;
  basis->rows = rows();
  basis->columns = columns();
  basis->area = area();
  basis->density.resize(lmax + 1);
  for (int y = 0; y < rows(); ++y) {
    for (int x = 0; x < columns(); ++x) {
      const double ky = kPi * y / (rows() * dy_);
      const double kx = kPi * x / (columns() * dx_);
      const int ell = static_cast<int>(std::lround(std::hypot(ky, kx)));
      basis->ell.push_back(ell);
      basis->wedge.push_back(static_cast<uint8_t>(std::atan2(y + 0.5, x + 0.5) * 512 / kPi));
      if (ell <= lmax) basis->density[ell] += 1;
    }
  }
  return last_basis_ = basis;
}

std::vector<Map> FlatGrid::rotate_stokes(MapView first, MapView second, int sense) const {
  HalfPlane a = fourier(first, rows(), columns());
  HalfPlane b = fourier(second, rows(), columns());
  turn_waves(*this, a, b, sense);
  return {inverse_fourier(std::move(a), rows(), columns()),
          inverse_fourier(std::move(b), rows(), columns())};
}

std::vector<Modes> FlatGrid::analyse(Spin spin, const std::vector<MapView>& maps,
                                     const Basis& basis, const Window& window) const {
  const auto scalars = spin == Spin::kTwo ? rotate_pairs(*this, maps, 1) : std::vector<Map>();
  const auto pixel = static_cast<float>(pixel_size());
  std::vector<Modes> result(maps.size());
  parallel_for(count(maps), [&](Index k) {
    const Map cosines = cosine_transform(scalars.empty() ? maps[k] : scalars[k], rows(), columns());
    Modes& modes = result[k] = Modes(basis.size());
    visit_cosines(*this, basis, window, [&](Index i, Index mode, float factor) {
      modes[mode] = cosines[i] * factor * pixel;
    });
  });
  return result;
}

std::vector<Map> FlatGrid::synthesise(Spin spin, const std::vector<MapView>& modes,
                                      const Basis& basis, const Window& window) const {
  const auto per_pixel = static_cast<float>(1 / pixel_size());
  std::vector<Map> maps(modes.size());
  parallel_for(count(modes), [&](Index k) {
    Map cosines(size());
    visit_cosines(*this, basis, modes[k].empty() ? Window() : window,
                  [&](Index i, Index mode, float factor) {
                    cosines[i] = modes[k][mode] * factor * per_pixel;
                  });
    maps[k] = inverse_cosine_transform(cosines, rows(), columns());
  });
  if (spin == Spin::kTwo) return rotate_pairs(*this, views(maps), -1);
  return maps;
}

GridPtr FlatGrid::coarsened(int lmax) const {
  const auto needed = [&](int n, double pixel) {
    return std::min(n, fast_length(static_cast<int>(1.25 * lmax * n * pixel / kPi) + 8));
  };
  const int ny = needed(rows(), dy_);
  const int nx = needed(columns(), dx_);
  return std::make_shared<FlatGrid>(ny, nx, dy_ * rows() / ny, dx_ * columns() / nx, axes_);
}

GridPtr FlatGrid::padded(bool polarized) const {
  if (!polarized) return shared_from_this();
  const auto wider = [](int n) { return n + 2 * std::max(8, n / 4); };
  return std::make_shared<FlatGrid>(wider(rows()), wider(columns()), dy_, dx_, axes_);
}

bool FlatGrid::aligned(const Grid& other) const {
  const auto* flat = dynamic_cast<const FlatGrid*>(&other);
  return flat != nullptr && std::abs(flat->dy_ / dy_ - 1) + std::abs(flat->dx_ / dx_ - 1) < 1e-6 &&
         (flat->rows() - rows()) % 2 == 0 && (flat->columns() - columns()) % 2 == 0;
}

std::shared_ptr<const FlatGrid> flat_grid(int rows, int columns, double pixel_arcmin) {
  return std::make_shared<FlatGrid>(rows, columns, pixel_arcmin * kArcmin, pixel_arcmin * kArcmin);
}

}  // namespace skysift
