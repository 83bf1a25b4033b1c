#include "skysift/methods/tracing.h"

#include <Eigen/Cholesky>
#include <Eigen/QR>

#include "skysift/grid/binning.h"
#include "skysift/grid/blank.h"
#include "skysift/methods/library.h"
#include "skysift/methods/outliers.h"
#include "skysift/methods/posterior.h"

namespace skysift {
namespace {

constexpr float kClusterSigmas = 3;
constexpr float kSurerSigmas = 1.3F;  // more, for the peaks that are stacked
constexpr int kFewestPeaks = 10;      // a Galactic cloud may make a few

/// The CIB is nulled once it fills this share of the clusters' decrement at 150 GHz. Below that,
/// the bias is a few percent, and nulling would cost more than it saves.
constexpr double kMostFill = 0.3;

// A fit that has cancelled the clusters leaves only their errors for peaks, and the CIB stands
// high there. Independent foregrounds reach these, in units of the CIB's rms, only by chance.
constexpr double kMostExcess = 1;
constexpr double kChanceExcess = 2;  // over the square root of the number of peaks

/// Where the CIB outshines all else, its two brightest channels correlate this well, and its
/// spectrum over the usual one varies by less than this factor.
constexpr double kMostDeparture = 5;
constexpr double kCoherent = 0.95;

/// Passes the scales of clusters: from the resolution to six times that.
Window cluster_window(const Stack& stack, double sigma) {
  Window window(stack.basis->lmax + 1);
  for (int ell = 0; ell < count(window); ++ell)
    window[ell] = std::exp(-square(ell * sigma) / 2) - std::exp(-square(6 * ell * sigma) / 2);
  return window;
}

/// The stack's weight, less the places where the Galaxy makes the CIB's map rougher than usual. The
/// estimate's peaks there are dust.
Map away_from_galaxy(const Stack& stack, MapView cib, double resolution) {
  constexpr double kCellSide = 40;  // resolution elements
  constexpr float kRougher = 1.6F;
  const Grid& grid = *stack.grid;
  Map sizes = blank_map(grid.size());
  parallel_blocks(grid.size(), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i)
      sizes[i] = stack.weight.empty() || stack.weight[i] > 0 ? std::abs(cib[i]) : kNoData;
  });
  const Rings cells = grid.cells(kCellSide * resolution);
  const Map rough = bin(grid, sizes, cells);
  std::vector<float> seen = rough;
  std::erase_if(seen, [](float value) { return std::isnan(value); });
  const float limit = kRougher * median(std::move(seen));
  Map weight = stack.weight;
  weight.resize(grid.size(), 1);
  visit_runs(grid, cells, [&](Index cell, const Ring&, Index begin, Index end) {
    if (rough[cell] > limit) std::fill(&weight[begin], weight.data() + end, 0.0F);
  });
  return weight;
}

/// What stands out in a map, among the pixels that have a weight.
struct Peaks {
  Peaks(const Grid& grid, const Map& map, MapView weights) : heights(blank_map(grid.size())) {
    const auto [middle, rms] = scale_of(map, weights);
    for (const Index i : pixels_above(map, middle + kClusterSigmas * rms)) {
      const float above = map[i] - middle - kClusterSigmas * rms;
      const float weight = weights[i];
      if (!(above > 0 && weight > 0)) continue;
      pixels.push_back(i);
      heights[i] = weight * std::max<float>(0, above - kSurerSigmas * rms);
      bool highest = true;
      grid.visit_disc(grid.point(i), 1.5 * grid.pixel_size(),
                      [&](Index other, double) { highest = highest && map[other] <= map[i]; });
      if (highest) ++summits;
    }
  }

  std::vector<Index> pixels;
  int summits = 0;
  Map heights;  ///< 0 but at the peaks that are surely real
};

/// The CIB's spectrum on this sky, if noise allows: on the finest scales its shot noise outshines
/// y, so away from bright sources each channel's slope against the brightest gives its response.
std::optional<Vector> cib_of_shot_noise(const Stack& stack, const Vector& usual) {
  const Index n = usual.size();
  if (std::ranges::any_of(stack.own, [](const Window& own) { return own.back() < 1; }))
    return std::nullopt;
  Window finest = all_pass(stack.basis->lmax);
  std::fill_n(finest.begin(), finest.size() * 7 / 10, 0);
  std::vector<MapView> modes = views(stack.modes);
  modes.resize(n);
  const std::vector<Map> maps = stack.grid->synthesise(Spin::kZero, modes, *stack.basis, finest);
  const auto threshold = static_cast<float>(4 * n);
  const Map chi2 = chi_square(maps, threshold, stack.weight);
  Eigen::ArrayXf quiet = (array(chi2) < threshold).cast<float>();
  if (!stack.weight.empty()) quiet *= array(stack.weight);
  const Matrix covariance = Matrix::NullaryExpr(n, n, [&](Index i, Index j) {
    return (array(MapView(maps[i])) * array(MapView(maps[j])) * quiet).cast<double>().sum();
  });

  Index first = 0;
  Index second = 0;
  usual.maxCoeff(&first);
  (usual - usual[first] * Vector::Unit(n, first)).maxCoeff(&second);
  const double both = covariance(first, first) * covariance(second, second);
  const Vector slopes = covariance.col(first).normalized();
  const Eigen::ArrayXd over_usual = slopes.array() / usual.array();
  const bool of_cib = covariance(first, second) > kCoherent * std::sqrt(both) &&
                      over_usual.maxCoeff() < kMostDeparture * over_usual.minCoeff();
  return of_cib ? std::optional(slopes) : std::nullopt;
}

/// What the signal-free maps at the peaks say of each channel's response to whatever comes with a
/// unit of the estimate there.
Likelihood stack_peaks(const Plan& plan, const Stack& stack, const Fit& fit, const Matrix& means,
                       const Peaks& peaks, const Window& window) {
  const Index n = plan.channels;
  const Basis& basis = *stack.basis;
  const Modes marks =
      std::move(stack.grid->analyse(Spin::kZero, {peaks.heights}, basis, window)[0]);
  Matrix products(n + 1, basis.lmax + 1);
  parallel_for(n + 1, [&](Index i) {
    const Window cross = cross_spectrum(marks, i < n ? stack.modes[i] : marks, basis);
    for (int ell = 0; ell <= basis.lmax; ++ell) products(i, ell) = cross[ell] * basis.density[ell];
  });
  Likelihood result{Matrix::Zero(n, n), Vector::Zero(n)};
  for (int j = 0; j < plan.size(); ++j) {
    const Window& band = plan.windows[j];
    const Vector sums =
        products.leftCols(count(band)) * Vector::Map(band.data(), count(band)).cwiseAbs2();
    const double estimate = means.col(j).dot(sums.head(n));
    if (!(estimate > 0 && sums[n] > 0)) continue;
    const Matrix free =
        make_split({{"y", stack.response.head(n), 1}}, plan.scale.col(j).head(n)).free;
    Matrix noise = sums[n] * free.transpose() * fit.covariances[j].topLeftCorner(n, n) * free;
    noise.diagonal() *= 1 + 1e-10;
    const Matrix weigh = free * noise.ldlt().solve(free.transpose());
    result.precision += square(estimate) * weigh;
    result.pull += estimate * weigh * sums.head(n);
  }
  return result;
}

/// What a unit of the target takes from a channel at 150 GHz, in uK_CMB.
double decrement_of(const Sky& sky, const Plan& plan) {
  const Spectrum y("y");
  return -y.response({Bandpass(150)})[0] * plan.shared[0].response.norm() / sky.response(y).norm();
}

struct Companion {
  Vector response;
  double fill = 0;  ///< the share of the decrement at 150 GHz that it fills
};

/// The likeliest companion. It is a modified black body of any brightness, from which each channel
/// departs by a little or, if the data insist, by much.
Companion fit_companion(const Sky& sky, const Plan& plan, const Likelihood& data) {
  const auto response = [&](const std::string& moment) {
    return sky.response(Spectrum("cib" + moment + ":beta=1.6,T=14,pivot=150"));
  };
  const Vector usual = response("");
  Matrix family(usual.size(), 3);
  family << usual, 0.3 * response("_dbeta"), 4 * response("_dt");
  double best = -std::numeric_limits<double>::infinity();
  Companion found;
  const Vector doubt = spectral_doubt(plan);
  for (const double more : {0.003, 0.3}) {
    Matrix shapes(usual.size(), 3 + usual.size());
    shapes << family, Matrix((usual.array() * (doubt.array() + more)).matrix().asDiagonal());
    double brightness = usual.dot(data.pull) / std::max(usual.dot(data.precision * usual), 1e-300);
    for (int pass = 0; pass < 4; ++pass) {
      const Matrix basis = brightness * shapes;
      Matrix precision = basis.transpose() * data.precision * basis;
      precision.diagonal().tail(precision.rows() - 1).array() += 1;
      precision(0, 0) += 1e-4;
      const Eigen::LDLT<Matrix> solver(precision);
      const Vector amounts = solver.solve(basis.transpose() * data.pull);
      const double evidence = (amounts.dot(basis.transpose() * data.pull) -
                               solver.vectorD().array().abs().log().sum()) /
                              2;
      if (pass == 3 && !(evidence <= best)) {
        best = evidence;
        found = {basis * amounts, brightness * amounts[0] / decrement_of(sky, plan)};
      }
      brightness *= amounts[0];
    }
  }
  return found;
}

/// Nulls a spectrum in the bands where two channels resolve the output's beam, if there are any.
std::optional<Deprojection> nulling(const Vector& spectrum, const Plan& plan, const Stack& stack) {
  std::vector<std::string> responses;
  for (const double response : spectrum / spectrum.maxCoeff())
    responses.push_back(std::format("{:.6g}", response));
  Deprojection deprojection(join(responses, ","));
  for (int j = plan.size() - 1; j >= 0 && !stack.own.empty(); --j) {
    const int last = std::min(count(plan.windows[j]) - 1, stack.basis->lmax);
    if (std::ranges::count_if(stack.own, [&](const Window& own) { return own[last] == 1; }) < 2)
      deprojection.last_band = j - 1;
  }
  return deprojection.last_band < 0 ? std::nullopt : std::optional(deprojection);
}

}  // namespace

std::optional<Tracing> find_tracing(const Sky& sky, const Plan& plan, const Stack& stack,
                                    const Fit& fit) {
  const IlcOptions& options = plan.options;
  if (!seeks_clusters(sky, options) || plan.channels < 3) return std::nullopt;
  Matrix means(stack.size(), plan.size());
  for (int j = 0; j < plan.size(); ++j) means.col(j) = fit.weights[j].mean;
  const Modes estimate = options.domain == Domain::kHarmonic
                             ? combine_bands(stack, plan.windows, means)
                             : combine_smoothly(stack, plan.ell, means);
  const Vector usual = sky.response(Spectrum("cib"));
  Matrix responses(3, plan.channels);
  responses << usual.normalized().transpose(),
      stack.response.head(plan.channels).normalized().transpose(),
      sky.response(Spectrum("cmb")).transpose();
  Vector weights = Vector::Zero(stack.size());
  weights.head(plan.channels) =
      responses.completeOrthogonalDecomposition().solve(Vector::Unit(3, 0));

  const double resolution =
      std::max(stack.grid->pixel_size(), sky.beam->fwhm_arcmin() * kArcmin / 2.35);
  const Window window = cluster_window(stack, resolution);
  const std::vector<Map> both =
      stack.grid->synthesise(Spin::kZero, {stack.combine(weights), estimate}, *stack.basis, window);
  const Map& cib = both[0];
  const Map& y = both[1];
  const Map weight = away_from_galaxy(stack, cib, resolution);
  const RobustScale of_cib = scale_of(cib, weight);
  Peaks peaks(*stack.grid, y, weight);
  if (peaks.summits < kFewestPeaks || !(of_cib.rms > 0)) return std::nullopt;
  std::vector<float> at_peaks;
  // A peak with far more CIB than a cluster could hold is the error at a bright galaxy.
  constexpr double kMostOfCluster = 6;  // times its decrement
  const double most = kMostOfCluster * decrement_of(sky, plan) * usual.norm() /
                      Spectrum("cib").response({Bandpass(150)})[0];
  for (const Index i : peaks.pixels) {
    at_peaks.push_back(cib[i]);
    if (cib[i] > most * y[i]) peaks.heights[i] = 0;
  }
  Tracing tracing{(median(at_peaks) - of_cib.middle) / of_cib.rms, 0, {}, {}};
  Matrix own(plan.channels, plan.size());
  for (int j = 0; j < plan.size(); ++j) own.col(j) = plan.own_weights(means.col(j));
  const Companion companion =
      fit_companion(sky, plan, stack_peaks(plan, stack, fit, own, peaks, window));
  tracing.companion = companion.response;
  tracing.fill = companion.fill;
  // Nobody has said how a template responds to the CIB.
  const bool free_to_null =
      options.deproject.empty() && std::ranges::none_of(sky.channels, &Channel::is_template);
  const bool cancelled = tracing.excess > kMostExcess + kChanceExcess / std::sqrt(peaks.summits);
  if (free_to_null && (tracing.fill > kMostFill || cancelled)) {
    const Vector measured = tracing.fill > 0 ? tracing.companion : usual;
    tracing.cib = nulling(cib_of_shot_noise(stack, usual).value_or(measured), plan, stack);
  }
  return tracing;
}

}  // namespace skysift
