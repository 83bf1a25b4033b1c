#include "skysift/analysis/noise.h"

#include <Eigen/Eigenvalues>

#include "skysift/core/statistics.h"
#include "skysift/grid/binning.h"
#include "skysift/grid/cell_means.h"
#include "skysift/linear/combine.h"
#include "skysift/methods/model.h"

namespace skysift {
namespace {

/// The inverse variance of a channel's pixels over its mean, as far as hits tell it.
Map relative_depth(const Channel& channel, const Sky& sky) {
  const std::optional<Layer>& layer = channel.hits ? channel.hits : sky.hits;
  if (!layer) return Map(channel.grid->size(), 1);
  Map hits = place(*layer, *channel.grid, channel.frame, 0, true);
  const auto seen = array(hits) > 0;
  const double mean = seen.select(array(hits), 0).cast<double>().sum() / seen.count();
  array(hits) = seen.select(array(hits) / static_cast<float>(mean), 1);
  return hits;
}

/// A map's means over cells of this many pixels a side, interpolated back to the pixels.
Map smoothed_over(const Grid& grid, MapView map, double pixels) {
  return CellMeans(grid, map, pixels * grid.pixel_size()).on(grid);
}

/// A weight on a grid that falls to 0 at the edges of a channel's data, so that the noise on large
/// scales stays there.
Map footprint_taper(const Grid& grid, MapView noise) {
  Map seen(noise.size());
  array(seen) = (!array(noise).isNaN()).cast<float>();
  const Map near = smoothed_over(grid, seen, 8);
  array(seen) *= (2 * array(near) - 1).max(0).square();
  return seen;
}

/// Top hats that follow a steep spectrum, but hold enough modes to measure it. On large scales 1/f
/// noise falls so fast that a level across a wide band is further off than one from few modes.
Bands narrow_bands(const Basis& basis, double fraction) {
  std::vector<double> edges = {0};
  double modes = 0;
  for (int ell = 0; ell < basis.lmax; ++ell) {
    modes += fraction * basis.density[ell];
    const double width = std::min(0.08 * ell, basis.lmax / 60.0);
    const double fewest = ell > 1.25 * edges.back() ? 8 : 100;
    if (modes < fewest || ell + 1 - edges.back() < width) continue;
    edges.push_back(ell + 1);
    modes = 0;
  }
  if (edges.size() > 1) edges.pop_back();  // the last band takes what is left over
  return top_hats(edges, basis.lmax);
}

/// The covariance of some sets of modes in each top-hat band.
std::vector<Sample> covariances_by_band(std::vector<Modes> modes, const GridPtr& grid,
                                        const BasisPtr& basis, const Bands& bands) {
  Stack stack;
  stack.grid = grid;
  stack.basis = basis;
  stack.response = Vector::Ones(count(modes));
  stack.modes = std::move(modes);
  return band_samples(stack, bands);
}

/// The share of the modes at a multipole that lie outside a Fourier cut.
double outside_cut(const std::array<double, 2>& cut, double ell) {
  const auto angle = [&](double edge) { return std::asin(std::min(1.0, edge / ell)); };
  return std::max(0.1, 1 - (angle(cut[0]) + angle(cut[1])) * 2 / kPi);
}

/// One channel's noise on a grid with a margin.
struct NoiseDraw {
  const Grid& grid;
  std::vector<Map> planes;  // 0 where it has no data
  Map taper;

  std::vector<Modes> modes(const Basis& basis) const {
    std::vector<Map> tapered = planes;
    for (Map& map : tapered) array(map) *= array(taper);
    return analyse_well(grid, spin_of(planes.size()), views(tapered), basis);
  }

  /// The integral over the sky of the taper times another.
  double overlap(const Map& other) const {
    Map product(taper.size());
    array(product) = array(taper) * array(other);
    double sum = 0;
    for (const Ring& ring : grid.rings())
      sum += ring.area * array(product).segment(ring.first, ring.count).cast<double>().sum();
    return sum;
  }

  /// Tapers over much of the footprint. A narrow edge spreads the largest scales of 1/f noise
  /// over multipoles that have a thousandth of their power.
  void widen_taper() {
    constexpr double kShareOfSide = 0.25;
    const double side = std::sqrt(array(taper).cast<double>().sum());
    const Map near = smoothed_over(grid, taper, std::max(1.0, kShareOfSide * side));
    array(taper) *=
        (2 * array(near) / std::max(array(near).maxCoeff(), 1e-30F) - 1).max(0).square();
  }

  void divide(MapView rms) {
    for (Map& map : planes) array(map) /= array(rms);
  }
};

NoiseDraw lay_out(const Channel& channel, Field field, const Grid& grid) {
  NoiseDraw draw{grid, {}, {}};
  for (const MapView plane : planes(channel.maps, field)) {
    Map map = regrid_nearest(*channel.grid, plane, grid, kNoData);
    if (draw.taper.empty()) draw.taper = footprint_taper(grid, map);
    array(map) = array(map).isNaN().select(0, array(map));
    if (channel.has_cut() && is_image(grid))
      array(map) -= array(MapView(stripes_in(grid, map, *channel.grid, channel.fourier_cut)));
    draw.planes.push_back(std::move(map));
  }
  return draw;
}

/// The share of a basis's area that each pair of draws has in common.
Matrix shares_of(const std::vector<NoiseDraw>& draws, const Basis& basis) {
  Matrix shares(count(draws), count(draws));
  for (int a = 0; a < count(draws); ++a) {
    for (int b = 0; b <= a; ++b)
      shares(a, b) = shares(b, a) = draws[a].overlap(draws[b].taper) / basis.area;
  }
  return shares;
}

/// How the rms of a draw varies over the sky, about 1. It is measured once the spectrum has been
/// made white, when each cell holds the most modes.
Map uneven_rms(const NoiseDraw& draw, const BasisPtr& basis, const Bands& bands) {
  constexpr double kCell = 20;  // pixels
  const std::vector<Modes> modes = draw.modes(*basis);
  const std::vector<Sample> power =
      covariances_by_band({modes[0]}, draw.grid.shared_from_this(), basis, bands);
  std::vector<double> levels;
  for (const int band : band_of_multipole(bands)) levels.push_back(power[band].covariance(0, 0));
  // Where smoothing has left almost no noise, whitening would bring up only rounding.
  const double least = 0.01 * median(levels);
  Window whiten;
  for (const double level : levels)
    whiten.push_back(level > 0 ? std::sqrt(1 / (level + least)) : 0);
  Map squares(draw.grid.size());
  for (const Map& map : draw.grid.synthesise(spin_of(modes.size()), views(modes), *basis, whiten))
    array(squares) += array(map).square();
  Map weight = draw.taper;
  array(weight) = array(weight).square();
  const double mean = array(squares).cast<double>().sum() / array(weight).cast<double>().sum();
  if (!(mean > 0)) return Map(squares.size(), 1);
  Map rms = smoothed_over(draw.grid, squares, kCell);
  // Where the taper leaves nothing to measure, it tends to 1.
  constexpr float kPrior = 0.003F;
  array(rms) = ((array(rms) / static_cast<float>(mean) + kPrior) /
                (array(MapView(smoothed_over(draw.grid, weight, kCell))) + kPrior))
                   .sqrt();
  return rms;
}

Matrix square_root(const Matrix& covariance) {
  const Vector rms = covariance.diagonal().cwiseSqrt().cwiseMax(1e-150);
  const Eigen::SelfAdjointEigenSolver<Matrix> axes(
      Matrix(covariance.array() / (rms * rms.transpose()).array()));
  return rms.asDiagonal() * axes.eigenvectors() *
         axes.eigenvalues().cwiseMax(0).cwiseSqrt().asDiagonal();
}

}  // namespace

void require_noise(const Sky& sky, const std::vector<double>& depth) {
  const Index observed = std::ranges::count(sky.channels, false, &Channel::is_template);
  if (!depth.empty() && std::ssize(depth) != observed)
    refuse("depth: expected one for each of the {} channels, not {}", observed, depth.size());
  for (const double level : depth) {
    if (!(level > 0 && level < 1e12))
      refuse("depth: expected a positive noise in uK arcmin, not {:g}", level);
  }
  for (const Channel& channel : sky.channels) {
    if (!depth.empty() || channel.is_template || !channel.splits.empty()) continue;
    refuse("channel {}: its noise is not known; give it `splits`, or give every channel's depth",
           channel.name);
  }
}

Map white_noise(const Channel& channel, const Sky& sky, double uk_arcmin, Random& random) {
  const Grid& grid = *channel.grid;
  Map noise = random.normals(grid.size());
  array(noise) *= array(MapView(relative_depth(channel, sky))).rsqrt();
  for (const Ring& ring : grid.rings()) {
    array(noise).segment(ring.first, ring.count) *=
        static_cast<float>(uk_arcmin * kArcmin / std::sqrt(ring.area) / channel.to_uk);
  }
  return noise;
}

NoiseModel::NoiseModel(const Sky& sky, Field field, int lmax)
    : field_(field), channels_(count(sky.channels)) {
  for (int i = 0; i < channels_; ++i) {
    const Channel& channel = sky.channels[i];
    const auto found = std::ranges::find_if(groups_, [&](const Group& group) {
      return group.own->rings() == channel.grid->rings() &&
             sky.channels[group.channels[0]].frame == channel.frame;
    });
    Group& group = found != groups_.end() ? *found : groups_.emplace_back();
    group.own = channel.grid;
    group.channels.push_back(i);
  }
  for (Group& group : groups_) fit(group, sky, lmax);
}

void NoiseModel::fit(Group& group, const Sky& sky, int lmax) const {
  group.grid = group.own->padded(field_ != Field::kT);
  group.basis = group.grid->basis(std::min(lmax, group.grid->lmax()));
  const Grid& grid = *group.grid;
  std::vector<NoiseDraw> draws;
  for (const int i : group.channels) draws.push_back(lay_out(sky.channels[i], field_, grid));
  const int n = count(draws);
  const Bands bands =
      narrow_bands(*group.basis, shares_of(draws, *group.basis).diagonal().minCoeff());
  group.band = band_of_multipole(bands);

  std::vector<std::vector<Modes>> modes(members(field_).size());
  for (int a = 0; a < n; ++a) {
    const Channel& channel = sky.channels[group.channels[a]];
    Map rms = regrid_nearest(*group.own, relative_depth(channel, sky), grid, 1);
    array(rms) = array(rms).rsqrt();
    draws[a].divide(rms);
    const Map more = uneven_rms(draws[a], group.basis, bands);
    draws[a].divide(more);
    array(rms) *= array(more);
    group.rms.push_back(regrid_nearest(grid, rms, *group.own, 1));
    draws[a].widen_taper();
    for (int field = 0; Modes& one : draws[a].modes(*group.basis))
      modes[field++].push_back(std::move(one));
  }
  const Matrix shares = shares_of(draws, *group.basis);
  for (std::vector<Modes>& field : modes) {
    std::vector<Matrix>& roots = group.roots.emplace_back();
    for (Sample& band : covariances_by_band(std::move(field), group.grid, group.basis, bands)) {
      band.covariance.array() /= shares.array().max(1e-6);
      band.modes *= shares.diagonal().minCoeff();
      const double ell = centre_of(bands[roots.size()], *group.basis);
      Matrix& root = roots.emplace_back(square_root(noise_covariance(band)));
      for (int a = 0; a < n; ++a)
        root.row(a) /= std::sqrt(outside_cut(sky.channels[group.channels[a]].fourier_cut, ell));
    }
  }
}

std::vector<Stokes> NoiseModel::draw(const Random& random) const {
  std::vector<Stokes> result(channels_);
  const auto planes = members(field_);
  for (const Group& group : groups_) {
    const Basis& basis = *group.basis;
    const int n = count(group.channels);
    Stack white;
    white.basis = group.basis;
    std::vector<Modes> modes(n * planes.size());
    for (int field = 0; field < count(planes); ++field) {
      white.modes.clear();
      for (const int i : group.channels)
        white.modes.push_back(random.stream(i).stream(field).normals(basis.size()));
      for (int a = 0; a < n; ++a) {
        Matrix weights(n, basis.lmax + 1);
        for (int ell = 0; ell <= basis.lmax; ++ell)
          weights.col(ell) = group.roots[field][group.band[ell]].row(a);
        modes[a * planes.size() + field] = combine_multipoles(white, weights);
      }
    }
    const std::vector<Map> maps =
        group.grid->synthesise(spin_of(planes.size()), views(modes), basis, all_pass(basis.lmax));
    for (size_t k = 0; k < maps.size(); ++k) {
      Map map = regrid_nearest(*group.grid, maps[k], *group.own, 0);
      array(map) *= array(group.rms[k / planes.size()]);
      result[group.channels[k / planes.size()]].*planes[k % planes.size()] = Pixels(std::move(map));
    }
  }
  return result;
}

}  // namespace skysift
