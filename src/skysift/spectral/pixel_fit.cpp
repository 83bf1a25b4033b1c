#include "skysift/spectral/pixel_fit.h"

#include <Eigen/LU>

#include "skysift/core/log.h"
#include "skysift/core/statistics.h"
#include "skysift/spectral/emitter_table.h"
#include "skysift/spectral/stokes_channels.h"

namespace skysift {
namespace {

using QandU = Eigen::Matrix<double, Eigen::Dynamic, 2>;

/// The channels that are their own, not copies of sharper ones, on all the scales of the fit.
std::vector<Index> resolved_channels(const PreparedSky& sky) {
  const Stack& stack = sky.stack();
  std::vector<Index> channels;
  for (int i = 0; i < sky.plan().channels; ++i) {
    if (sky.plan().bandpasses[i] && (stack.own.empty() || stack.own[i][fit_lmax(stack)] == 1))
      channels.push_back(i);
  }
  return channels;
}

/// The least-squares fit of the emitters' Q and U to one pixel, with the CMB left free.
class OnePixel {
 public:
  OnePixel(const EmitterTable& table, const Fields& maps, const std::vector<Index>& used)
      : table_(table), maps_(maps), used_(used), data_(count(used), 2) {}

  void load(Index pixel, const Eigen::Vector3d& parameters) {
    for (int i = 0; i < count(used_); ++i)
      data_.row(i) << maps_(pixel, 2 * used_[i]), maps_(pixel, 2 * used_[i] + 1);
    data_.rowwise() -= Eigen::RowVector2d(data_.colwise().mean());
    table_.evaluate(parameters, whole_);
    seen_ = whole_.rowwise() - whole_.colwise().mean();
    gram_ = seen_.transpose().lazyProduct(seen_);
    inverse_ = gram_.topLeftCorner<2, 2>().inverse();
    amplitudes_ = inverse_ * seen_.leftCols<2>().transpose().lazyProduct(data_);
    data_ -= seen_.leftCols<2>().lazyProduct(amplitudes_);
  }

  /// A Gauss-Newton step of the parameters under their prior, and the misfit for each degree of
  /// freedom that it should leave.
  std::pair<Eigen::Vector3d, double> step(const Eigen::Vector3d& parameters,
                                          double variance) const {
    const Eigen::Matrix<double, kParameters, 2> own =
        amplitudes_(kEmitterOf, Eigen::placeholders::all);
    const auto coupling = gram_.topRightCorner<2, kParameters>();
    const Eigen::Matrix3d curvature = (gram_.bottomRightCorner<kParameters, kParameters>() -
                                       coupling.transpose() * inverse_ * coupling)
                                          .cwiseProduct(own * own.transpose());
    const Eigen::Vector3d pull = seen_.rightCols<kParameters>()
                                     .transpose()
                                     .lazyProduct(data_)
                                     .cwiseProduct(own)
                                     .rowwise()
                                     .sum();
    const Eigen::Matrix3d covariance =
        (curvature + variance * Eigen::Matrix3d::Identity()).inverse();
    const Eigen::Vector3d change = covariance * (pull - variance * parameters);
    const double freedom = 2.0 * (count(used_) - 1 - kEmitters) - (covariance * curvature).trace();
    const double misfit = data_.squaredNorm() - change.dot(2 * pull - curvature * change);
    return {change, misfit / freedom};
  }

  QandU emission() const { return whole_.leftCols<2>() * amplitudes_; }

  /// The weights on the data that give what `weights` make of the emission.
  Vector filter(const Vector& weights) const {
    return seen_.leftCols<2>() * (inverse_ * (whole_.leftCols<2>().transpose() * weights));
  }

 private:
  const EmitterTable& table_;
  const Fields& maps_;
  const std::vector<Index>& used_;
  QandU data_;  // less the fit
  EmitterTable::Columns whole_;
  EmitterTable::Columns seen_;  // less their part along the CMB
  Eigen::Matrix<double, 5, 5> gram_;
  Eigen::Matrix2d inverse_;
  Eigen::Matrix2d amplitudes_;  // emitters x Q and U
};

}  // namespace

bool PixelFit::suits(const PreparedSky& sky) {
  return fittable_channels(sky) > 0 &&
         2 * (count(resolved_channels(sky)) - 1 - kEmitters) > kParameters;
}

PixelFit::PixelFit(const PreparedSky& sky, double most_misfit)
    : space_(fit_space(sky.stack())), used_(resolved_channels(sky)) {
  constexpr int kPasses = 5;
  constexpr double kMostGain = 30;  // of the later passes over the first
  constexpr double kRounding = 1e-13;
  const Fields maps = space_.maps(Spin::kTwo, signal_free_channels(sky, space_));
  const Eigen::ArrayXf seen = laid_on_grid(sky.stack(), sky.stack().observed, *space_.grid);
  const EmitterTable table(sky.plan(), used_);
  const Index pixels = maps.rows();
  Eigen::Matrix3Xd parameters = Eigen::Matrix3Xd::Zero(kParameters, pixels);
  const auto each_pixel = [&](const auto& work) {
    parallel_blocks(pixels, [&](Index begin, Index end) {
      OnePixel fit(table, maps, used_);
      for (Index pixel = begin; pixel < end; ++pixel) {
        if (seen[pixel] == 0) continue;
        fit.load(pixel, parameters.col(pixel));
        work(pixel, fit);
      }
    });
  };
  const auto typical = [&](const Eigen::ArrayXd& values) {
    std::vector<double> inside = {0};
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      if (seen[pixel] > 0) inside.push_back(values[pixel]);
    }
    return median(std::move(inside));
  };

  // The spectra are never exact, so the misfit grows with the brightness. Each pass measures it.
  Eigen::ArrayXd power = maps.cast<double>().rowwise().squaredNorm();
  power += typical(power) + 1e-60;
  double misfit = 1e-6;
  Progress progress("fitting the spectra");
  for (int pass = 0; pass < kPasses; ++pass) {
    progress.update(1.0 * pass / kPasses);
    Eigen::ArrayXd misfits(pixels);
    each_pixel([&](Index pixel, const OnePixel& fit) {
      const auto [change, left] = fit.step(parameters.col(pixel), misfit * power[pixel]);
      parameters.col(pixel) = (parameters.col(pixel) + change)
                                  .cwiseMax(-EmitterTable::kRange)
                                  .cwiseMin(EmitterTable::kRange);
      misfits[pixel] = left / power[pixel];
    });
    misfit = std::max(typical(misfits), kRounding);
    misfit_ = std::sqrt(misfit);
    if (misfit_ > kMostGain * most_misfit) return;
  }

  // The residual is that of the weights which best null the fitted emission. The ILC's own differ
  // from them by signal-free maps, which it fits anyway.
  const Index n = count(used_);
  Fields emission = Fields::Zero(2 * pixels, n);
  each_pixel([&](Index pixel, const OnePixel& fit) {
    emission.middleRows(2 * pixel, 2) =
        (fit.emission().transpose() / std::sqrt(power[pixel])).cast<float>();
  });
  const Matrix scaled = emission.cast<double>();
  Matrix covariance = scaled.transpose() * scaled / (2 * seen.sum() + 1);
  covariance.diagonal().array() += misfit;
  Vector nulling = covariance.ldlt().solve(Vector::Ones(n));
  nulling /= nulling.sum();
  weights_ = Fields::Zero(pixels, n);
  each_pixel([&](Index pixel, const OnePixel& fit) {
    weights_.row(pixel) = fit.filter(nulling).cast<float>();
  });
}

Modes PixelFit::residual(const PreparedSky& sky) const {
  const Fields maps = space_.maps(Spin::kTwo, signal_free_channels(sky, space_));
  Fields stokes = Fields::Zero(maps.rows(), 2);
  for (int i = 0; i < count(used_); ++i)
    stokes -= weights_.col(i).asDiagonal() * maps.middleCols(2 * used_[i], 2);
  return std::move(as_stack_modes(sky, space_, std::move(stokes)).at(sky.wanted())[0]);
}

}  // namespace skysift
