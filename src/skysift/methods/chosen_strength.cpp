#include "skysift/methods/chosen_strength.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

#include "skysift/methods/neighbourhood.h"

namespace skysift {
namespace {

/// The spectra in one place, mixed into independent components whose maps have unit variance.
struct Separated {
  Matrix maps;          ///< channels x components: the weights of each one's best signal-free map
  Matrix by_spectrum;   ///< the covariance of its foregrounds with each channel's
  Matrix by_noise;      ///< that of its noise, negated
  Eigen::ArrayXd real;  ///< the share of each map's variance that may be foreground

  /// The covariance of each map with the foregrounds that weights leave.
  ///
  /// The spectra predict it, unless foregrounds that are not listed fill the map. So does the
  /// noise, since weights of least variance have no covariance with a signal-free map, and the two
  /// parts must cancel. Only as much counts as both agree on.
  Eigen::ArrayXd left_by(const Vector& weights) const {
    const Eigen::ArrayXd predicted = by_spectrum.transpose() * weights;
    return (by_noise.transpose() * weights).array().max(predicted.min(0)).min(predicted.max(0));
  }

  /// How much of each map to subtract, if a foreground's power counts `price` times more than
  /// noise.
  Eigen::ArrayXd amounts(const Vector& weights, double price) const {
    return left_by(weights) * price / (1 + price * real);
  }
};

/// The signal-free changes that a band allows, and the spectra that they can tell apart.
struct Choice {
  Matrix free;
  Matrix spectra;
  Vector response_error;
};

/// Where a band has too few channels for all the spectra, those listed first are kept.
Choice choice_in(const Plan& plan, int band) {
  const Index n = plan.channels;
  std::vector<Constraint> held = plan.constraints(band, Vector::Zero(plan.scale.rows()));
  for (Constraint& one : held) one.response.conservativeResize(n);
  Choice choice{make_split(held, plan.scale.col(band).head(n)).free, Matrix(n, 0),
                plan.response_error.col(band).head(n)};
  for (int k = 0; k < count(plan.nulled) && choice.free.cols() > 0; ++k) {
    const Deprojection& one = plan.options.deproject[k];
    if (!one.chosen() || !one.applies_to(band)) continue;
    Matrix more(n, choice.spectra.cols() + 1);
    more << choice.spectra, plan.nulled[k].head(n).normalized();
    Eigen::ColPivHouseholderQR<Matrix> seen(choice.free.transpose() * more);
    if (seen.setThreshold(1e-9).rank() == more.cols()) choice.spectra = more;
  }
  return choice;
}

/// `variance` is that of the place's signal and residual.
Separated separate_spectra(const Choice& choice, const Sample& sky, Matrix noise, double variance) {
  const Matrix& free = choice.free;
  const Index n = free.rows();
  const Index k = choice.spectra.cols();
  const Matrix none = Matrix::Zero(n, k);
  // Calibration errors put signal in the signal-free maps. It is no foreground, and costs as noise.
  Matrix covariance = sky.covariance.topLeftCorner(n, n);
  const Vector leak = variance * choice.response_error.cwiseAbs2() + 1e-12 * covariance.diagonal();
  covariance.diagonal() += leak;
  noise.diagonal() += 2 * leak;
  const Eigen::LLT<Matrix> root(free.transpose() * covariance * free);
  if (root.info() != Eigen::Success || !(sky.modes > 0))
    return {none, none, none, Eigen::ArrayXd::Ones(k)};

  const Eigen::HouseholderQR<Matrix> span(root.matrixL().solve(free.transpose() * choice.spectra));
  Matrix maps = free * root.matrixU().solve(span.householderQ() * Matrix::Identity(free.cols(), k));
  const Eigen::SelfAdjointEigenSolver<Matrix> noisy(maps.transpose() * noise * maps);
  maps *= noisy.eigenvectors();
  // Along some direction, two draws of noise alone would seem to hold this share of foreground.
  const double chance = 1 - 1 / square(1 + std::sqrt(2 * static_cast<double>(k) / sky.modes));
  const Eigen::ArrayXd real = (1 - noisy.eigenvalues().array()).max(chance);
  const Vector certain = real - square(chance) / real;
  const Matrix spectra = choice.spectra * (maps.transpose() * choice.spectra).inverse();
  return {maps, spectra * certain.asDiagonal(), -noise * maps, real};
}

/// Finds the price of foregrounds that suits a band, and changes its weights by it. Each column of
/// the weights belongs to one of the `places`, and has an `area`.
void trade(const Plan& plan, const std::vector<Separated>& places,
           const std::vector<Index>& place_of, const Vector& area, const Sample& whole,
           BandWeights& fitted) {
  const Index k = places[0].real.size();
  Eigen::ArrayXXd power(k, area.size());  // of the residual, by component and column
  Eigen::ArrayXXd real(k, area.size());
  for (Index at = 0; at < area.size(); ++at) {
    const Separated& place = places[place_of[at]];
    const Eigen::ArrayXd left = place.left_by(plan.own_weights(fitted.weights.col(at)));
    real.col(at) = place.real;
    power.col(at) = left.square() / place.real * (area[at] / area.sum());
  }
  const auto left = [&](double price) { return (power / (1 + price * real).square()).sum(); };
  const auto added = [&](double price) {
    return (power * real * (price / (1 + price * real)).square()).sum();
  };
  const double variance = fitted.mean.dot(whole.covariance * fitted.mean);
  const auto squared_error = [&](double price) {
    return square(left(price)) + 2 * square(variance + added(price)) / whole.modes;
  };
  std::vector<double> prices = {0};
  for (int step = -8; step <= 32; ++step) prices.push_back(std::pow(10, step / 8.0));
  const double price = std::ranges::min(prices, {}, squared_error);

  for (Index at = 0; at < area.size(); ++at) {
    const Separated& place = places[place_of[at]];
    const Vector amounts = place.amounts(plan.own_weights(fitted.weights.col(at)), price);
    fitted.weights.col(at).head(plan.channels) -= place.maps * amounts;
  }
  fitted.mean = fitted.weights * area / area.sum();
  fitted.findings = {{"strength", left(0) > 0 ? 1 - std::sqrt(left(price) / left(0)) : 0},
                     {"added_variance", variance > 0 ? added(price) / variance : 0}};
}

void trade_everywhere(const Plan& plan, int band, const Sample& sky, const Sample& noise,
                      const Vector& area, BandWeights& fitted) {
  const Choice choice = choice_in(plan, band);
  if (choice.spectra.cols() == 0) return;
  const double variance = fitted.mean.dot(sky.covariance * fitted.mean);
  trade(plan, {separate_spectra(choice, sky, noise.covariance, variance)},
        std::vector<Index>(area.size()), area, sky, fitted);
}

}  // namespace

void choose_strengths(const Plan& plan, int band, const Sample& sky, const Sample& noise,
                      BandWeights& fitted) {
  trade_everywhere(plan, band, sky, noise, Vector::Ones(fitted.weights.cols()), fitted);
}

void choose_strengths(const Plan& plan, int band, const CellData& data, BandWeights& fitted) {
  constexpr double kModes = 500;  // in a neighbourhood
  constexpr double kMostPlaces = 800;
  const Moments& sky = data.for_model();
  const Vector all = Vector::Ones(sky.size());
  const Sample whole = pool(sky, all);
  if (!is_local(plan.options.domain))
    return trade_everywhere(plan, band, whole, pool(*data.noise, all), sky.weight, fitted);
  const Choice choice = choice_in(plan, band);
  if (choice.spectra.cols() == 0) return;

  const Rings& cells = *sky.cells;
  const double sigma = std::max({std::sqrt(kModes / (4 * kPi * sky.modes_per_weight)),
                                 std::sqrt(cells.area() / kMostPlaces), cells.pixel_size()});
  const Rings centres = cells.cells(sigma);
  const Neighbourhood around{sigma, 2.5};
  std::vector<Separated> places(centres.size());
  parallel_for(centres.size(), [&](Index at) {
    const Point point = centres.point(at);
    Sample near = around.sample(sky, point);
    near.modes *= 2;  // a Gaussian's effective number
    const Vector weights = fitted.weights.col(cells.nearest(point));
    places[at] = separate_spectra(choice, near, around.sample(*data.noise, point).covariance,
                                  weights.dot(near.covariance * weights));
  });
  std::vector<Index> place_of(cells.size());
  for (Index cell = 0; cell < cells.size(); ++cell)
    place_of[cell] = centres.nearest(cells.point(cell));
  trade(plan, places, place_of, sky.weight, whole, fitted);
}

}  // namespace skysift
