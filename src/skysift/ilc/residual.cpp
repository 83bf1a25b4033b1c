#include "skysift/ilc/residual.h"

#include <Eigen/QR>

#include "skysift/grid/binning.h"
#include "skysift/linear/combine.h"

namespace skysift {
namespace {

using Names = std::vector<std::string>;
using Bandpasses = std::vector<std::optional<Bandpass>>;

/// The spectra are chosen at about this multipole, where gravitational waves peak.
constexpr int kBump = 80;

/// The noise power of each channel (a row) at each multipole, averaged over its neighbours.
/// It is 0 where a channel is not to be used.
Matrix noise_by_multipole(const Stack& whole, const Stack& noise) {
  const Basis& basis = *whole.basis;
  const Eigen::Map<const Vector> modes(basis.density.data(), basis.lmax + 1);
  Matrix power = Matrix::Zero(whole.size(), basis.lmax + 1);
  for (int i = 0; i < whole.size(); ++i) {
    if (whole.response[i] == 0) continue;
    if (const Flags& covered = whole.covered[i]; covered.size() > 0) {
      Map weight = whole.weight;
      weight.resize(covered.size(), 1);
      if (covered.select(0, array(weight)).sum() > 0.02 * array(weight).sum()) continue;
    }
    const Window raw = cross_spectrum(noise.modes[i], noise.modes[i], basis);
    const auto gain = [&](int ell) { return whole.own.empty() ? 1 : whole.amplification[i][ell]; };
    for (int ell = 2; ell <= basis.lmax; ++ell) {
      if (!whole.own.empty() && whole.own[i][ell] < 1) break;
      double sum = 0;
      double total = 0;
      const int reach = 8 + ell / 8;
      for (int l = std::max(2, ell - reach); l <= std::min(basis.lmax, ell + reach); ++l) {
        if (gain(l) == 0) continue;
        sum += modes[l] * raw[l] / square(gain(l));
        total += modes[l];
      }
      if (total > 0) power(i, ell) = sum / total * square(gain(ell));
    }
  }
  return power;
}

/// The channels' covariance inside the mask, in an octave on either side of `ell`.
Matrix covariance_around(const Stack& stack, int ell) {
  Window window(std::min(2 * ell, stack.basis->lmax) + 1);
  for (int l = 1; l < count(window); ++l)
    window[l] = std::cos(kPi / 2 * std::min(1.0, std::abs(std::log2(1.0 * l / ell))));
  const GridPtr grid = stack.grid->coarsened(count(window) - 1);
  const Map weight = Pyramid(stack.grid, stack.weight).on(*grid);
  Matrix maps(grid->size(), stack.size());
  Index i = 0;
  for (Map& map : grid->synthesise(Spin::kZero, views(stack.modes), *stack.basis, window)) {
    if (!weight.empty()) array(map) *= array(weight);
    maps.col(i++) = array(map).cast<double>();
  }
  return maps.transpose() * maps;
}

/// Spectra by their responses, and the least noisy weights that keep the first and null the rest.
class Nulls {
 public:
  Nulls(const Bandpasses& bandpasses, const Names& names)
      : responses_(Matrix::Zero(count(bandpasses), count(names))) {
    std::vector<Bandpass> known;
    std::vector<int> rows;
    for (int i = 0; i < count(bandpasses); ++i) {
      if (!bandpasses[i]) continue;
      known.push_back(*bandpasses[i]);
      rows.push_back(i);
    }
    for (int k = 0; k < count(names); ++k) responses_(rows, k) = Spectrum(names[k]).response(known);
  }

  /// Empty if the channels that have `noise` cannot tell the spectra apart.
  Vector weights(const Vector& noise) const {
    const Vector white = whitening(noise);
    const Matrix seen = white.asDiagonal() * responses_;
    const Vector norms = seen.colwise().norm().cwiseMax(1e-300);
    const Eigen::CompleteOrthogonalDecomposition<Matrix> solver(
        (seen * norms.cwiseInverse().asDiagonal()).transpose());
    if (solver.rank() < seen.cols()) return {};
    return white.cwiseProduct(solver.solve(Vector::Unit(seen.cols(), 0) / norms[0]));
  }

  /// What weights make of the first spectrum.
  double response(const Vector& weights) const { return weights.dot(responses_.col(0)); }

  double variance(const Vector& noise) const {
    const Vector w = weights(noise);
    return w.size() == 0 ? std::numeric_limits<double>::infinity() : w.cwiseAbs2().dot(noise);
  }

  /// The power, over the noise's, that no sum of the spectra explains. It is signal-free.
  double misfit(const Matrix& covariance, const Vector& noise) const {
    const Vector white = whitening(noise);
    const Matrix q = (white.asDiagonal() * responses_).householderQr().householderQ();
    const Matrix rest = white.asDiagonal() * q.rightCols(q.cols() - responses_.cols());
    return (rest.transpose() * covariance * rest).trace();
  }

 private:
  static Vector whitening(const Vector& noise) {
    return (noise.array() > 0).select(noise.array().rsqrt(), 0);
  }

  Matrix responses_;
};

/// What the channels hold around one multipole.
struct Octave {
  Octave(const Stack& whole, const Stack& difference, int splits, const Matrix& powers, int ell)
      : data(covariance_around(whole, ell)),
        noise(covariance_around(difference, ell) / (splits - 1)),
        power(powers.col(ell)) {}

  Matrix data;
  Matrix noise;
  Vector power;  ///< of each channel's noise
};

/// The spectral indices of dust and synchrotron.
struct Indices {
  std::array<double, 2> beta = {1.55, -3.05};

  std::string spectrum(const std::string& name, double shift = 0) const {
    return std::format("{}:beta={:.3f}", name, beta.at(name.starts_with("sync") ? 1 : 0) + shift);
  }
  Names plain() const { return {"cmb", spectrum("dust"), spectrum("sync")}; }
};

/// A compass search, whose steps sum to the range that the indices are known to lie in. Dust is so
/// bright that its changes of spectrum would pull the index of synchrotron, were they not allowed.
Indices fit_indices(const Bandpasses& bandpasses, const Octave& octave) {
  Indices indices;
  const Index channels = (octave.power.array() > 0).count();
  for (int k = 0; k < 2 && channels > 3 + k; ++k) {
    double& beta = indices.beta.at(k);
    for (int halvings = 0; halvings < 7; ++halvings) {
      const double step = std::ldexp(0.2, -halvings);
      std::vector<std::pair<double, double>> tried;
      for (const double value : {beta - step, beta, beta + step}) {
        beta = value;
        Names names = indices.plain();
        if (k == 1) names.push_back(indices.spectrum("dust_dbeta"));
        if (k == 1 && channels > 6) names.push_back(indices.spectrum("dust_dt"));
        tried.emplace_back(
            Nulls(bandpasses, names).misfit(octave.data - octave.noise, octave.power), value);
      }
      beta = std::ranges::min(tried).second;
    }
  }
  return indices;
}

/// Adds the spectra whose nulling changes the estimate by well more than the noise that it brings.
/// That change is signal-free, so the CMB has no say in the choice.
Names with_detected(Names names, const Indices& indices, const Bandpasses& bandpasses,
                    const Octave& octave) {
  constexpr double kDetected = 3;
  // A derivative at another index stands for a second derivative.
  Names others = {indices.spectrum("dust_dbeta"),      indices.spectrum("sync_dbeta"),
                  indices.spectrum("dust_dt"),         indices.spectrum("dust_dbeta", 0.2),
                  indices.spectrum("sync_dbeta", 0.2), indices.spectrum("dust_dt", 0.2)};
  std::erase_if(others,
                [&](const std::string& name) { return std::ranges::count(names, name) > 0; });
  while (!others.empty()) {
    const Vector before = Nulls(bandpasses, names).weights(octave.power);
    if (before.size() == 0) break;
    std::vector<double> ratios;
    for (const std::string& name : others) {
      Names more = names;
      more.push_back(name);
      const Vector after = Nulls(bandpasses, more).weights(octave.power);
      const Vector change =
          after.size() == 0 ? Vector::Zero(before.size()) : Vector(after - before);
      ratios.push_back(change.dot(octave.data * change) /
                       std::max(change.dot(octave.noise * change), 1e-300));
    }
    const auto best = std::ranges::max_element(ratios);
    if (*best < kDetected) break;
    names.push_back(others[best - ratios.begin()]);
    others.erase(others.begin() + (best - ratios.begin()));
  }
  return names;
}

/// The weights of a noisier estimate that nulls `names`, at each multipole; and the last multipole
/// at which they do.
std::pair<Matrix, int> nulling_weights(const Names& names, int pivot, const Matrix& noise,
                                       const Stack& whole, const Bandpasses& bandpasses) {
  constexpr double kMostRise = 10;  // of the noise with multipole; a mask would spread any more
  const int lmax = whole.basis->lmax;
  const Nulls all(bandpasses, names);
  const Nulls dust(bandpasses, {names[0], names[1]});
  const double most = kMostRise * all.variance(noise.col(pivot));
  int reach = pivot;
  while (reach < lmax && all.variance(noise.col(reach + 1)) < most) ++reach;
  Matrix weights = Matrix::Zero(whole.size(), lmax + 1);
  for (int ell = 2; ell <= lmax; ++ell) {
    // Beyond the template's reach, the weights keep it faint, and the CMB still cancels.
    Vector w = ell <= reach ? all.weights(noise.col(ell)) : Vector();
    if (w.size() == 0) w = dust.weights(noise.col(ell));
    weights.col(ell) = w.size() > 0 ? w : Vector(whole.response / whole.response.squaredNorm());
  }
  return {weights, reach};
}

Map on_output(Map map, const Stack& stack, const Estimate& estimate) {
  if (map.size() == estimate.maps[0].size()) return map;
  return regrid_nearest(*stack.grid, map, *estimate.grid, kNoData);
}

/// The square of the polarization that dust and synchrotron would leave in the CMB's estimate if
/// each index were off by its typical scatter. Whatever changes their spectra multiplies their
/// polarization, so the power that it leaves follows this map. Both are measured signal-free.
Map brightness_of(const Stack& b, const std::vector<Modes>& e_modes, const Indices& indices,
                  const Vector& noise, const Bandpasses& bandpasses, int pivot) {
  // The spectra change on all scales, so each octave of the polarization counts about alike.
  Window window(std::min(3 * pivot, b.basis->lmax) + 1);
  for (int ell = 0; ell < count(window); ++ell)
    window[ell] = std::sqrt(1.0 * ell / pivot) * std::exp(-square(ell / 1.25 / pivot));
  const Vector cmb = Nulls(bandpasses, indices.plain()).weights(noise);
  std::vector<MapView> e = views(e_modes);
  e.resize(b.size());
  Map sum(b.grid->size());
  for (const auto& [k, name, scatter] :
       {std::tuple(1, "dust_dbeta", 0.05), {2, "sync_dbeta", 0.1}}) {
    Names names = indices.plain();
    std::swap(names[0], names[k]);
    const Vector weights = scatter * Nulls(bandpasses, {indices.spectrum(name)}).response(cmb) *
                           Nulls(bandpasses, names).weights(noise);
    const std::vector<Modes> modes = {weighted_sum(e, weights), b.combine(weights)};
    for (const Map& stokes : b.grid->synthesise(Spin::kTwo, views(modes), *b.basis, window))
      array(sum) += array(stokes).square();
  }
  return sum;
}

/// Each split, less the estimate that `weights` make of it.
std::vector<Map> splits_less(const Matrix& weights, const Estimate& estimate, const Stack& whole,
                             const std::vector<Stack>& differences) {
  const auto nulled = [&](const Stack& stack) {
    return on_output(stack.to_map(combine_multipoles(stack, weights)), stack, estimate);
  };
  std::vector<Map> maps(differences.size());
  std::ranges::transform(differences, maps.begin(), nulled);
  if (maps.size() < estimate.splits.size())
    maps.push_back(weighted_sum(views(maps), -Vector::Ones(count(maps))));
  const Map common = nulled(whole);
  for (int k = 0; k < count(maps); ++k)
    array(maps[k]) = array(estimate.splits[k][0]) - array(common) - array(maps[k]);
  return maps;
}

}  // namespace

void add_residuals(Estimate& estimate, const Stack& whole, const std::vector<Stack>& differences,
                   const Bandpasses& bandpasses, const std::vector<Modes>& e_modes) {
  constexpr double kMostCost = 16;  // in noise power, of nulling a change that is not detected
  const Matrix noise = noise_by_multipole(whole, differences[0]);
  const auto usable = (noise.array() > 0).colwise().count().eval();
  int pivot = std::min(kBump, whole.basis->lmax / 2);
  while (pivot < whole.basis->lmax && usable[pivot] == 0) ++pivot;  // a patch may lack such modes
  if (pivot < 4 || usable[pivot] < 3) return;
  // Foregrounds stand out better an octave lower.
  const Octave octave(whole, differences[0], count(estimate.splits), noise,
                      pivot >= 8 && usable[pivot / 2] >= 3 ? pivot / 2 : pivot);
  const Indices indices = fit_indices(bandpasses, octave);
  const auto cost = [&](const Names& names) {
    return Nulls(bandpasses, names).variance(noise.col(pivot));
  };
  if (!std::isfinite(cost(indices.plain()))) return;
  Names usual = indices.plain();
  Names cautious = usual;
  for (const char* name : {"dust_dbeta", "sync_dbeta"}) {
    usual.push_back(indices.spectrum(name));
    if (cost(usual) > kMostCost * cost(indices.plain())) usual.pop_back();
    cautious.push_back(indices.spectrum(name));
    if (!std::isfinite(cost(cautious))) cautious.pop_back();
  }
  usual = with_detected(usual, indices, bandpasses, octave);
  for (const std::string& name : usual) {
    if (std::ranges::count(cautious, name) == 0) cautious.push_back(name);
  }
  cautious = with_detected(cautious, indices, bandpasses, octave);
  const auto make = [&](const char* key, const Names& names) {
    const auto [weights, reach] = nulling_weights(names, pivot, noise, whole, bandpasses);
    estimate.findings[key] = {{"nulled", Names(names.begin() + 1, names.end())}, {"lmax", reach}};
    return splits_less(weights, estimate, whole, differences);
  };
  estimate.residuals = make("residual", usual);
  if (cautious.size() > usual.size() && std::isfinite(cost(cautious)))
    estimate.cautious = make("cautious", cautious);
  if (e_modes.empty()) return;
  estimate.brightness = on_output(
      brightness_of(whole, e_modes, indices, noise.col(pivot), bandpasses, pivot), whole, estimate);
}

}  // namespace skysift
