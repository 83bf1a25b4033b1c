#include "skysift/methods/sources.h"

#include <Eigen/Eigenvalues>

#include "skysift/grid/blank.h"
#include "skysift/linear/combine.h"
#include "skysift/methods/outliers.h"

namespace skysift {
namespace {

/// How far above its mean the chi-square must lie. Fainter sources are better left with the rest.
constexpr float kSigmas = 10;

/// The map smoothed by the kernel 1, 2, 1 along its rows and across them, wherever it is near a
/// value above `level`.
Map softened(const Grid& grid, MapView map, float level) {
  const auto& rings = grid.rings();
  const auto around = [&](Index centre, const auto& visit) {
    const auto own = std::prev(std::ranges::upper_bound(rings, centre, {}, &Ring::first));
    const double x = own->x0 + static_cast<double>(centre - own->first) * own->dx;
    for (const int step : {-1, 0, 1}) {
      const Ring& ring = rings[std::clamp<Index>(own - rings.begin() + step, 0, count(rings) - 1)];
      const int middle = static_cast<int>(std::lround(ring.position(x)));
      for (const int shift : {-1, 0, 1})
        visit(ring.pixel(middle + shift), (step == 0 ? 2 : 1) * (shift == 0 ? 2 : 1));
    }
  };
  Map result = blank_map(grid.size());
  for (const Index bright : pixels_above(map, level)) {
    around(bright, [&](Index near, int) {
      if (result[near] > 0) return;
      around(near, [&](Index pixel, int share) { result[near] += map[pixel] * share / 16; });
    });
  }
  return result;
}

/// The responses to radio sources, dusty galaxies, clusters, and a change of the first's index.
Matrix source_spectra(const Sky& sky, const Plan& plan) {
  Matrix spectra(plan.channels, 4);
  spectra << sky.response(Spectrum("radio")), sky.response(Spectrum("cib:beta=1.6,T=14")),
      sky.response(Spectrum("sync_dbeta:beta=-2.5,pivot=150")), sky.response(Spectrum("y"));
  const Vector target = plan.shared[0].response.normalized();
  return spectra.leftCols(std::abs(spectra.col(3).normalized().dot(target)) > 0.99 ? 3 : 4);
}

}  // namespace

std::optional<Sources> find_sources(const Sky& sky, const Stack& stack, const Plan& plan,
                                    std::vector<Modes>& templates) {
  constexpr int kFewestRows = 16;
  const IlcOptions& options = plan.options;
  const Grid& grid = *stack.grid;
  if (!options.uses(Stage::kSources) || !has_bands(options.domain) || options.field != Field::kT ||
      std::min(count(grid.rings()), grid.rings()[grid.rings().size() / 2].count) < kFewestRows ||
      !std::ranges::all_of(options.deproject, &Deprojection::complete) ||
      (!options.deproject.empty() && !stack.own.empty())) {
    return std::nullopt;
  }
  const Matrix free = make_split(plan.shared, plan.scale.rowwise().maxCoeff()).free;
  if (free.cols() == 0) return std::nullopt;
  const Matrix spectra = source_spectra(sky, plan);
  const Index kinds = std::min(free.cols(), spectra.cols());
  Sources sources{Matrix::Zero(free.rows() * kinds, plan.size()), {}, 0};
  double modes = 0;
  const std::vector<Sample> samples = band_samples(stack, strongest_bands(plan.windows));
  for (int j = 0; j < plan.size(); ++j) {
    const Sample& sample = samples[j];
    const Eigen::SelfAdjointEigenSolver<Matrix> axes(free.transpose() * sample.covariance * free);
    const Vector rms =
        axes.eigenvalues().cwiseMax(1e-12 * axes.eigenvalues().maxCoeff()).cwiseSqrt();
    if (!(rms.minCoeff() > 0)) continue;
    // Whitening and then the beam make the matched filter for a point.
    const double beam = stack.beam[std::min(count(stack.beam) - 1, static_cast<int>(plan.ell[j]))];
    Matrix white = free * axes.eigenvectors() * rms.cwiseInverse().asDiagonal() *
                   axes.eigenvectors().transpose();
    if (kinds < free.cols()) {  // only the directions in which sources show
      Matrix shown = white.transpose() * spectra;
      for (Index k = 0; k < kinds; ++k) {
        shown.col(k) -= shown.leftCols(k) * (shown.leftCols(k).transpose() * shown.col(k));
        shown.col(k).normalize();
      }
      white *= shown;
    }
    sources.filters.col(j) = beam * white.reshaped();
    sources.scale += square(beam) * sample.modes * rms.minCoeff();
    modes += square(beam) * sample.modes;
  }
  sources.scale /= modes;
  std::vector<Map> white = sources.white_maps(stack, plan.windows);
  const auto dof = static_cast<float>(kinds);
  const float threshold = dof + kSigmas * std::sqrt(2 * dof);
  sources.gate = softened(grid, chi_square(white, threshold, stack.weight), threshold);
  if (pixels_above(sources.gate, 2 * threshold).size() < 3) return std::nullopt;
  parallel_blocks(grid.size(), [&](Index begin, Index end) {
    auto gate = array(sources.gate).segment(begin, end - begin);
    gate = 1 - threshold / gate.max(threshold);
  });
  templates = sources.templates(stack, std::move(white));
  return sources;
}

}  // namespace skysift
