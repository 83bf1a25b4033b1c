#include "skysift/simulate/canvas.h"

#include <mutex>
#include <numeric>

#include "skysift/core/parallel.h"
#include "skysift/grid/fourier.h"
#include "skysift/grid/stokes_waves.h"

namespace skysift {
namespace {

/// The real and imaginary parts of a plane, in turn.
Eigen::Map<Eigen::ArrayXf> parts(HalfPlane& plane) {
  return {reinterpret_cast<float*>(plane.data()), 2 * std::ssize(plane)};
}

std::span<std::complex<float>> waves_of(Modes& modes) {
  return {reinterpret_cast<std::complex<float>*>(modes.data()), modes.size() / 2};
}

/// The first and last columns of a real image's half plane hold each wave twice, conjugated.
void make_hermitian(Modes& modes, Index side) {
  const Index row = side + 2;
  for (const Index column : {Index{0}, side}) {
    for (Index y = 0; 2 * y <= side; ++y) {
      float* wave = &modes[y * row + column];
      float* twin = &modes[(side - y) % side * row + column];
      twin[0] = wave == twin ? wave[0] * std::numbers::sqrt2_v<float> : wave[0];
      twin[1] = wave == twin ? 0 : -wave[1];
    }
  }
}

/// Replaces each field by `transform(spin, planes, window)` of a batch that it belongs to.
template <class Transform>
std::vector<Planes> in_batches(std::vector<Planes> fields, const std::vector<int>& lmax,
                               const Transform& transform) {
  // A map alone takes about 2.5 times what it adds to a batch, and both go as lmax squared.
  constexpr double kLeastReach = 0.63;
  std::vector<int> order(fields.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int i) { return fields[i].empty(); });
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return lmax[i]; });
  for (auto first = order.begin(), end = first; first != order.end(); first = end) {
    std::vector<MapView> inputs;
    for (; end != order.end() && count(inputs) < Canvas::kBatch &&
           lmax[*end] >= kLeastReach * lmax[*first];
         ++end) {
      inputs.insert(inputs.end(), fields[*end].begin(), fields[*end].end());
    }
    Planes outputs = transform(spin_of(fields[*first].size()), inputs, all_pass(lmax[*first]));
    auto output = outputs.begin();
    for (const int i : std::span(first, end)) {
      for (Map& plane : fields[i]) plane = std::move(*output++);
    }
  }
  return fields;
}

}  // namespace

Canvas::Canvas(GridPtr sphere) : grid_(std::move(sphere)), basis_(grid_->basis(grid_->lmax())) {
  index_multipoles(basis_->ell);
}

Canvas::Canvas(int side, double pixel_arcmin)
    : grid_(flat_grid(side, side, pixel_arcmin)), side_(side) {
  const double step = 2 * kPi / (side * pixel_arcmin * kArcmin);
  std::vector<int32_t> ell;
  for (int y = 0; y < side; ++y) {
    for (int x = 0; 2 * x <= side; ++x) {
      const double ky = frequency(y, side);
      ell.insert(ell.end(), 2, static_cast<int32_t>(std::lround(step * std::hypot(ky, x))));
    }
  }
  index_multipoles(ell);
}

void Canvas::index_multipoles(const std::vector<int32_t>& ell) {
  std::vector<int32_t> place(std::ranges::max(ell) + 1);
  for (const int32_t value : ell) ++place[value];
  Map distinct;
  Map modes;
  for (int value = 0; value < count(place); ++value) {
    if (place[value] == 0) continue;
    modes.push_back(static_cast<float>(place[value]));
    place[value] = count(distinct);
    distinct.push_back(static_cast<float>(value));
  }
  level_.reserve(ell.size());
  for (const int32_t value : ell) level_.push_back(place[value]);
  ell_ = array(distinct);
  log_ell_ = ell_.max(1.0F).log();
  density_ = array(modes);
}

Filter Canvas::power_law(double power, double pivot, double slope) const {
  const Filter shape =
      (static_cast<float>(slope) * (log_ell_ - static_cast<float>(std::log(pivot)))).exp();
  return (ell_ < 2).select(0.0F, shape * static_cast<float>(power * unit_power(pivot)));
}

Modes Canvas::gaussian(const Filter& spectrum, Random random) const {
  Index last = spectrum.size() - 1;
  while (basis_ && last > 0 && spectrum[last] == 0) --last;
  Modes modes = random.normals(std::ssize(level_), [&](Index begin, Index end) {
    return std::any_of(level_.begin() + begin, level_.begin() + end,
                       [&](int32_t level) { return level <= last; });
  });
  if (!basis_) make_hermitian(modes, side_);
  return filtered(std::move(modes), spectrum.sqrt());
}

int Canvas::coarse_lmax() const { return basis_ ? std::max(256, basis_->lmax / 4) : kAll; }

Filter Canvas::coarse_power_law(double slope) const {
  return (ell_ <= static_cast<float>(coarse_lmax())).select(power_law(1, 100, slope), 0.0F);
}

Modes Canvas::unit_modes(const Filter& shape, Random random) const {
  return gaussian(shape * static_cast<float>(area() / (shape * density_).sum()), random);
}

Map Canvas::unit_field(const Filter& shape, Random random) const {
  return to_map(unit_modes(shape, random));
}

float Canvas::mode_scale() const {
  return static_cast<float>(std::numbers::sqrt2 * grid_->pixel_size() / side_);
}

void Canvas::turn(Planes& modes, int sense) const {
  if (modes.size() != 2) return;
  turn_waves(dynamic_cast<const FlatGrid&>(*grid_), waves_of(modes[0]), waves_of(modes[1]), sense);
}

int Canvas::occupied(const std::vector<MapView>& modes) const {
  int32_t lmax = 2;
  std::mutex mutex;
  parallel_blocks(std::ssize(level_), [&](Index begin, Index end) {
    int32_t highest = 0;
    for (const MapView plane : modes) {
      for (Index k = begin; k < end; ++k) highest = std::max(highest, level_[k] * (plane[k] != 0));
    }
    const std::scoped_lock lock(mutex);
    lmax = std::max(lmax, highest);
  });
  return lmax;
}

Planes Canvas::analyse(const Planes& maps, int lmax) const {
  if (basis_)
    return grid_->analyse(spin_of(maps.size()), views(maps), *basis_,
                          all_pass(std::min(lmax, basis_->lmax)));
  Planes modes;
  for (const Map& map : maps) {
    HalfPlane plane = fourier(map, side_, side_);
    array(modes.emplace_back(level_.size())) = parts(plane) * mode_scale();
  }
  turn(modes, 1);
  return modes;
}

Planes Canvas::synthesise(const Planes& modes) const {
  if (basis_)
    return grid_->synthesise(spin_of(modes.size()), views(modes), *basis_,
                             all_pass(occupied(views(modes))));
  return std::move(synthesise_each(listed(modes))[0]);
}

Map Canvas::to_map(Modes modes) const {
  if (basis_) return grid_->to_map(modes, *basis_, all_pass(occupied({modes})));
  HalfPlane plane(modes.size() / 2);
  parts(plane) = array(modes) * (1 / mode_scale());
  return inverse_fourier(std::move(plane), side_, side_);
}

std::vector<Planes> Canvas::analyse_each(std::vector<Planes> maps,
                                         const std::vector<int>& lmax) const {
  if (!basis_) {
    for (Planes& field : maps) field = analyse(field);
    return maps;
  }
  std::vector<int> reach = lmax;
  for (int& ell : reach) ell = std::min(ell, basis_->lmax);
  return in_batches(std::move(maps), reach, [&](Spin spin, const auto& all, const Window& window) {
    return grid_->analyse(spin, all, *basis_, window);
  });
}

std::vector<Planes> Canvas::synthesise_each(std::vector<Planes> modes) const {
  if (!basis_) {
    for (Planes& field : modes) {
      turn(field, -1);
      for (Map& plane : field) plane = to_map(std::move(plane));
    }
    return modes;
  }
  std::vector<int> reach;
  for (const Planes& field : modes) reach.push_back(occupied(views(field)));
  return in_batches(std::move(modes), reach, [&](Spin spin, const auto& all, const Window& window) {
    return grid_->synthesise(spin, all, *basis_, window);
  });
}

Modes Canvas::filtered(Modes modes, const Filter& filter) const {
  parallel_blocks(std::ssize(modes), [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) modes[k] *= filter[level_[k]];
  });
  return modes;
}

void Canvas::add_filtered(Modes& sum, MapView modes, const Filter& filter) const {
  parallel_blocks(std::ssize(modes), [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) sum[k] += modes[k] * filter[level_[k]];
  });
}

Filter Canvas::spectrum(MapView modes) const {
  Filter sum = Filter::Zero(ell_.size());
  for (size_t k = 0; k < modes.size(); ++k) sum[level_[k]] += square(modes[k]);
  return sum / density_;
}

Map Canvas::cut(MapView map, int side) const {
  Map patch(static_cast<size_t>(side) * side);
  const int margin = (side_ - side) / 2;
  Eigen::MatrixXf::Map(patch.data(), side, side) =
      Eigen::MatrixXf::Map(map.data(), side_, side_).block(margin, margin, side, side);
  return patch;
}

}  // namespace skysift
