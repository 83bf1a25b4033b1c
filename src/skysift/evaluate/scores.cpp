#include "skysift/evaluate/scores.h"

#include <Eigen/Cholesky>

#include "skysift/core/record.h"
#include "skysift/grid/bands.h"
#include "skysift/grid/frames.h"

namespace skysift {
namespace {

/// A map less its best monopole, and dipole on the sphere, within `keep`; zero outside.
Map detrended(const Grid& grid, MapView map, MapView keep) {
  const auto terms = [&](Index i) {
    Eigen::Vector4d row(1, 0, 0, 0);
    if (grid.curved()) row.tail<3>() = unit_vector(grid.point(i));
    return row;
  };
  Eigen::Matrix4d normal = 1e-9 * Eigen::Matrix4d::Identity();
  Eigen::Vector4d pull = Eigen::Vector4d::Zero();
  for (Index i = 0; i < grid.size(); ++i) {
    if (keep[i] == 0) continue;
    const Eigen::Vector4d row = terms(i);
    normal += row * row.transpose();
    pull += row * map[i];
  }
  const Eigen::Vector4d fit = normal.ldlt().solve(pull);
  Map result(map.size());
  for (Index i = 0; i < grid.size(); ++i) {
    if (keep[i] != 0) result[i] = static_cast<float>(map[i] - fit.dot(terms(i)));
  }
  return result;
}

double dot(MapView a, MapView b) {
  return (array(a).cast<double>() * array(b).cast<double>()).sum();
}

/// One quantity of every patch, as bands x patches.
Matrix collect(const std::vector<Comparison>& patches, Vector Comparison::* part) {
  Matrix all((patches[0].*part).size(), count(patches));
  for (int i = 0; i < count(patches); ++i) all.col(i) = patches[i].*part;
  return all;
}

Json errors_of(const std::vector<Comparison>& patches) {
  Json errors = Json::array();
  for (const Comparison& patch : patches) errors.push_back(patch.error);
  return errors;
}

double overall_error(const std::vector<Comparison>& patches) {
  double sum = 0;
  for (const Comparison& patch : patches) sum += square(patch.error);
  return std::sqrt(sum / count(patches));
}

}  // namespace

Comparison compare(const Grid& grid, MapView estimate, MapView truth, MapView mask) {
  Map keep(estimate.size());
  array(keep) = (array(estimate).isFinite() && array(truth).isFinite()).cast<float>();
  if (!mask.empty()) array(keep) *= (array(mask) > 0.5F).cast<float>();
  const double kept = dot(keep, keep);
  if (kept < 16) refuse("the estimate and the truth share too few pixels");
  const Map ours = detrended(grid, estimate, keep);
  const Map theirs = detrended(grid, truth, keep);
  Map error = ours;
  array(error) -= array(theirs);
  Comparison result;
  result.error = std::sqrt(dot(error, error) / kept);
  result.slope = dot(ours, theirs) / dot(theirs, theirs);

  const BasisPtr basis = grid.basis(grid.accurate_lmax());
  const Modes a = grid.to_modes(ours, *basis);
  const Modes b = grid.to_modes(theirs, *basis);
  const Modes difference = grid.to_modes(error, *basis);
  const double fraction =
      kept / static_cast<double>(grid.size()) * (grid.curved() ? grid.area() / (4 * kPi) : 1);
  const Bands bands = top_hats(geometric_steps(*basis, 30, 1.8), basis->lmax);
  const auto binned = [&](MapView x, MapView y) {
    const Window power = cross_spectrum(x, y, *basis);
    Vector means = Vector::Zero(count(bands));
    for (int j = 0; j < count(bands); ++j) {
      for (int ell = 0; ell < count(bands[j]); ++ell)
        means[j] += bands[j][ell] * basis->density[ell] * power[ell];
      means[j] /= std::max(1.0, modes_in(bands[j], *basis)) * fraction;
    }
    return means;
  };
  result.edges = {0};
  for (const Window& band : bands) result.edges.push_back(count(band));
  result.truth = binned(b, b);
  result.estimate = binned(a, a);
  result.cross = binned(a, b);
  result.residual = binned(difference, difference);
  return result;
}

Json summarise(const std::vector<Comparison>& patches, const std::vector<Comparison>& baseline) {
  const Matrix truth = collect(patches, &Comparison::truth);
  const Matrix cross = collect(patches, &Comparison::cross);
  const Vector transfer = cross.rowwise().sum().cwiseQuotient(truth.rowwise().sum());
  const auto mean = [](const auto& list, auto part) {
    return to_list(collect(list, part).rowwise().mean());
  };
  double slope = 0;
  for (const Comparison& patch : patches) slope += patch.slope / count(patches);
  Json scores = {{"patches", patches.size()}, {"error", overall_error(patches)}, {"slope", slope}};
  Json bands = {{"edges", patches[0].edges},
                {"truth", mean(patches, &Comparison::truth)},
                {"auto", mean(patches, &Comparison::estimate)},
                {"cross", mean(patches, &Comparison::cross)},
                {"residual", mean(patches, &Comparison::residual)},
                {"transfer", to_list(transfer)}};
  if (patches.size() > 1) {
    const Matrix scatter = cross - transfer.asDiagonal() * truth;
    bands["transfer_error"] =
        to_list(scatter.rowwise().norm().cwiseQuotient(truth.rowwise().sum()));
  }
  if (!baseline.empty()) {
    Eigen::ArrayXd gains(count(patches));
    for (int i = 0; i < count(patches); ++i)
      gains[i] = square(baseline[i].error / patches[i].error);
    scores["ilc_error"] = overall_error(baseline);
    scores["gain"] = std::exp(gains.log().mean());
    scores["better"] = (gains > 1).cast<double>().mean();
    scores["worst"] = gains.minCoeff();
    scores["ilc_errors"] = errors_of(baseline);
    bands["ilc_residual"] = mean(baseline, &Comparison::residual);
  }
  scores["errors"] = errors_of(patches);
  scores["bands"] = bands;
  return scores;
}

std::string format_scores(const Json& scores) {
  const auto number = [](const Json& value) {
    return value.is_number() ? value.get<double>() : std::nan("");
  };
  const std::string unit = scores.value("unit", "");
  std::string text;
  if (scores.contains("gain"))
    text += std::format("error of the plain ILC  {:.4g} {}\n", number(scores["ilc_error"]), unit);
  text += std::format("error of the estimate   {:.4g} {}\n", number(scores["error"]), unit);
  if (scores.contains("gain")) {
    text += std::format(
        "gain in error variance  {:.2f} (geometric mean); better on {:.0f}% of {} patches\n",
        number(scores["gain"]), 100 * number(scores["better"]), scores["patches"].get<int>());
  }
  text += std::format(
      "slope against the truth {:.4f}\n\n{:>15} {:>11} {:>11} {:>11} {:>11}  transfer\n",
      number(scores["slope"]), "multipoles", "truth C_l", "auto", "cross", "residual");
  const Json& bands = scores["bands"];
  for (size_t j = 0; j < bands["truth"].size(); ++j) {
    text += std::format("{:>7.0f}-{:<7.0f}", number(bands["edges"][j]),
                        number(bands["edges"][j + 1]) - 1);
    for (const char* key : {"truth", "auto", "cross", "residual"})
      text += std::format(" {:>11.3e}", number(bands[key][j]));
    text += std::format("  {:.4f}", number(bands["transfer"][j]));
    if (bands.contains("transfer_error"))
      text += std::format(" +- {:.4f}", number(bands["transfer_error"][j]));
    text += '\n';
  }
  return text;
}

}  // namespace skysift
