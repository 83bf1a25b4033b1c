#include "skysift/simulate/levels.h"

#include <Eigen/Cholesky>

#include "skysift/core/parallel.h"
#include "skysift/simulate/cmb.h"
#include "skysift/simulate/galaxy.h"
#include "skysift/simulate/sources.h"

namespace skysift {
namespace {

constexpr int kIterations = 120;
constexpr double kMostModes = 60;  // so that the many small-scale modes do not outvote the rest
constexpr double kPriorModes = 4;  // holds a level that the channels cannot see near its default

/// A foreground's part of the channels' covariance is a sum of terms of rank one: its spectrum, and
/// for the scatter of each spectral parameter, the spectrum's derivative.
struct Foreground {
  Component component;
  std::string power_range;
  double pivot;
  double slope;
  std::vector<std::string> keys;
  std::function<Vector(const Draw&)> spectrum;  ///< in each channel, for unit power
  bool coloured = false;                        ///< whether its power is fitted ring by ring
  Index first = 0;                              ///< the term of its spectrum

  std::string range(const std::string& key) const { return name_of(component) + "." + key; }
};

const Draw& usual_sky() {
  static const Draw kUsual = [] {
    Draw usual;
    for (const auto& [name, range] : default_ranges()) usual[name] = range.at(0.5);
    return usual;
  }();
  return kUsual;
}

std::vector<Foreground> foregrounds_of(const Sky& sky, bool polarized, bool with_tsz) {
  std::vector<Band> bands;
  for (const Channel& channel : sky.channels) bands.push_back(compress(channel.bandpass));
  const auto in_bands = [bands](const Emission& emission) -> Vector {
    return Vector::NullaryExpr(count(bands), [&](Index i) { return emission.in(bands[i])[0]; });
  };
  std::vector<Foreground> all;
  for (const Component component : kGalactic) {
    const std::string name = name_of(component) + ".";
    const std::string power = name + (polarized ? "power_ee" : "power");
    if (!usual_sky().contains(power)) continue;
    std::vector<std::string> keys;
    for (const std::string key : {"beta", "temperature", "peak_ghz"}) {
      if (usual_sky().contains(scatter_name(name + key))) keys.push_back(key);
    }
    const auto spectrum = [=](const Draw& draw) {
      const auto value = [&](const std::string& key) { return one_value(draw.at(name + key)); };
      return in_bands(galactic_emission(component, pivot_ghz(component), draw, value));
    };
    all.push_back(
        {component, power, kGalaxyEll, usual_sky().at(name + "slope"), keys, spectrum, polarized});
  }
  const auto radio = [=](const Draw& draw) -> Vector {
    const double share = polarized ? draw.at("radio.polarization") / std::numbers::sqrt2 : 1;
    return share * in_bands(Emission::power_law(kSourceGhz, one_value(draw.at("radio.beta"))));
  };
  all.push_back({Component::kRadio, "radio.power", kSourceEll, 0, {"beta"}, radio});
  if (polarized) return all;
  const auto cib = [=](const Draw& draw) {
    return in_bands(Emission::modified_black_body(kSourceGhz, one_value(draw.at("cib.beta")),
                                                  one_value(draw.at("cib.temperature"))));
  };
  const std::vector<std::string> keys = {"beta", "temperature"};
  all.push_back({Component::kCib, "cib.power", kSourceEll, usual_sky().at("cib.slope"), keys, cib});
  all.push_back({Component::kCib, "cib.shot_power", kSourceEll, 0, keys, cib});
  if (!with_tsz) return all;
  const Vector y = sky.response(Spectrum("y")) / Spectrum("y").response({Bandpass(kSourceGhz)})[0];
  all.push_back(
      {Component::kTsz, "tsz.power", kSourceEll, -1.6, {}, [y = y](const Draw&) { return y; }});
  return all;
}

/// The inverse of a covariance within the combinations that null `signal`.
Matrix signal_free_inverse(const Matrix& covariance, const Vector& signal) {
  const Vector scale = covariance.diagonal().cwiseSqrt().cwiseInverse();
  Matrix unit = scale.asDiagonal() * covariance * scale.asDiagonal();
  unit.diagonal().array() += 1e-11;
  Matrix inverse = unit.llt().solve(Matrix::Identity(unit.rows(), unit.cols()));
  inverse = scale.asDiagonal() * inverse * scale.asDiagonal();
  const Vector weights = inverse * signal;
  return inverse - weights * weights.transpose() / weights.dot(signal);
}

/// The factor for a level's next step: the root of its observed over its expected share of the
/// likelihood's gradient, which keeps it positive. `excess` is the level over its prior's centre.
double level_step(double seen, double expected, double excess) {
  const double above = excess / (1 + excess);
  return std::sqrt((std::max(0.0, seen) + kPriorModes * (1 - above)) /
                   (std::max(0.0, expected) + kPriorModes * above));
}

/// Half the width of a parameter's default range, which is the unit that it is fitted in.
double half_width(const std::string& name) {
  const Range& range = default_ranges().at(name);
  return (range.high - range.low) / 2;
}

/// What a quoted scatter of 1 is in that unit. Indices scatter by an amount, others by a fraction.
double scatter_unit(const std::string& name) {
  return (name.ends_with("beta") ? 1 : usual_sky().at(name)) / half_width(name);
}

class LevelFit {
 public:
  LevelFit(const Sky& sky, const Spectrum& target, bool polarized,
           const std::vector<RingPower>& rings)
      : rings_(rings),
        target_(sky.response(target)),
        cmb_is_foreground_(target.name() == "y"),
        foregrounds_(foregrounds_of(sky, polarized, !cmb_is_foreground_)) {
    std::vector<double> usual;
    for (int f = 0; f < count(foregrounds_); ++f) {
      Foreground& foreground = foregrounds_[f];
      foreground.first = count(usual);
      usual.push_back(usual_sky().at(foreground.power_range));
      for (const std::string& key : foreground.keys) {
        const std::string name = foreground.range(key);
        usual.push_back(square(usual_sky().at(scatter_name(name)) * scatter_unit(name)));
      }
      owner_.resize(usual.size(), f);
    }
    usual_ = Vector::Map(usual.data(), count(usual));
    const Index terms = usual_.size();
    tiles_.assign(rings[0].tiles.size(), {usual_, Vector::Zero(terms), Vector::Ones(terms)});
    colours_.setOnes(count(foregrounds_), count(rings));
    noise_.setConstant(target_.size(), count(rings), 1e-40);
    for (int r = 0; r < count(rings); ++r) {
      for (const Matrix& tile : rings[r].tiles) noise_.col(r) += tile.diagonal() / count(tiles_);
    }
    hold_measured_noise();
  }

  void iterate() {
    parallel_for(count(tiles_), [&](Index tile) { step_tile(tile); });
    const auto summed = [&](Matrix TileFit::* part) {
      Matrix sum = tiles_[0].*part;
      for (const TileFit& tile : std::span(tiles_).subspan(1)) sum += tile.*part;
      return sum;
    };
    const Eigen::ArrayXXd ratio =
        summed(&TileFit::noise_seen).array() / summed(&TileFit::noise_expected).array().max(1e-300);
    noise_ = (noise_.array() * ratio.max(1e-4).min(1e4).sqrt()).max(1e-40);
    hold_measured_noise();
    const Matrix seen = summed(&TileFit::seen);
    const Matrix expected = summed(&TileFit::expected);
    for (int f = 0; f < count(foregrounds_); ++f) {
      if (foregrounds_[f].coloured) step_colour(f, seen, expected);
    }
  }

  FittedLevels result() const {
    FittedLevels levels = {{}, noise_, Vector::Zero(count(rings_))};
    double modes = 0;
    for (const RingPower& ring : rings_) modes += std::min(ring.modes, kMostModes);
    const auto over_tiles = [&](const auto& value) -> Vector {
      return Vector::NullaryExpr(count(tiles_), [&](Index tile) { return value(tiles_[tile]); });
    };
    for (int f = 0; f < count(foregrounds_); ++f) {
      const Foreground& foreground = foregrounds_[f];
      FittedForeground& fitted = levels.foregrounds.emplace_back();
      fitted.component = foreground.component;
      fitted.power_range = foreground.power_range;
      Index t = foreground.first;
      fitted.power = over_tiles([&](const TileFit& tile) { return tile.levels[t]; });
      fitted.share = over_tiles(
          [&](const TileFit& tile) { return own_terms(f, tile.expected.rowwise().sum()) / modes; });
      for (const std::string& key : foreground.keys) {
        const std::string name = foreground.range(key);
        ++t;
        fitted.parameters.push_back(
            {key, over_tiles([&](const TileFit& tile) {
               return usual_sky().at(name) + tile.offsets[t] * half_width(name);
             }),
             over_tiles([&](const TileFit& tile) { return tile.errors[t] * half_width(name); }),
             over_tiles([&](const TileFit& tile) {
               return std::sqrt(tile.levels[t]) / scatter_unit(name);
             })});
      }
      for (int r = 0; foreground.coloured && r < count(rings_); ++r) {
        fitted.colour.ell.push_back(rings_[r].ell);
        fitted.colour.logarithm.push_back(std::log(colours_(f, r)));
      }
    }
    for (const TileFit& tile : tiles_)
      levels.noise_share +=
          tile.noise_expected.cwiseProduct(noise_).colwise().sum().transpose() / count(tiles_);
    return levels;
  }

 private:
  /// Vectors have a value for each term, and matrices a column for each ring.
  struct TileFit {
    Vector levels;   ///< a power, or for a derivative the variance of its parameter
    Vector offsets;  ///< of the parameters from their usual values
    Vector errors;
    Matrix seen = {}, expected = {};
    Matrix noise_seen = {}, noise_expected = {};
  };

  /// A fit confuses a channel's noise with the sources that only it sees. Splits do not.
  void hold_measured_noise() {
    for (int r = 0; r < count(rings_); ++r) {
      const Vector& measured = rings_[r].noise;
      if (measured.size() > 0)
        noise_.col(r) = (measured.array() > 0).select(measured, noise_.col(r));
    }
  }

  double own_terms(int f, const Vector& values) const {
    return values.segment(foregrounds_[f].first, 1 + count(foregrounds_[f].keys)).sum();
  }

  Index spectrum_term(Index term) const { return foregrounds_[owner_[term]].first; }

  /// A column for each term.
  Matrix spectra(const Vector& offsets) const {
    constexpr double kStep = 0.1;
    Matrix columns(target_.size(), usual_.size());
    Draw draw = usual_sky();
    for (const Foreground& foreground : foregrounds_) {
      const auto at = [&](Index moved, double step) {
        for (int k = 0; k < count(foreground.keys); ++k) {
          const std::string name = foreground.range(foreground.keys[k]);
          const double offset = offsets[foreground.first + 1 + k] + (k == moved ? step : 0);
          draw[name] = usual_sky().at(name) + offset * half_width(name);
        }
        return foreground.spectrum(draw);
      };
      columns.col(foreground.first) = at(0, 0);
      for (int k = 0; k < count(foreground.keys); ++k)
        columns.col(foreground.first + 1 + k) = (at(k, kStep) - at(k, -kStep)) / (2 * kStep);
    }
    return columns;
  }

  /// The C_ell of each term's foreground in a ring.
  Vector powers(const Vector& levels, int r) const {
    return Vector::NullaryExpr(levels.size(), [&](Index t) {
      const Foreground& foreground = foregrounds_[owner_[t]];
      return levels[foreground.first] * colours_(owner_[t], r) * unit_power(foreground.pivot) *
             std::pow(rings_[r].ell / foreground.pivot, foreground.slope);
    });
  }

  void step_tile(Index index) {
    TileFit& tile = tiles_[index];
    const Index terms = usual_.size();
    const Matrix columns = spectra(tile.offsets);
    Vector variances = tile.levels;
    for (const Foreground& foreground : foregrounds_) variances[foreground.first] = 1;
    tile.seen = tile.expected = Matrix(terms, count(rings_));
    tile.noise_seen = tile.noise_expected = noise_;
    // The parameters' prior has the variance of their default ranges.
    Matrix fisher = 3 * Matrix::Identity(terms, terms);
    Vector gradient = -3 * tile.offsets;
    for (int r = 0; r < count(rings_); ++r) {
      const RingPower& ring = rings_[r];
      const Matrix scaled =
          ring.beams.asDiagonal() * columns * powers(tile.levels, r).cwiseSqrt().asDiagonal();
      Matrix model = scaled * variances.asDiagonal() * scaled.transpose();
      if (cmb_is_foreground_)
        model += shipped_temperature_power(ring.ell) * ring.beams * ring.beams.transpose();
      model.diagonal() += noise_.col(r);
      const Matrix inverse = signal_free_inverse(model, ring.beams.cwiseProduct(target_));
      const Matrix whitened = inverse * ring.tiles[index] * inverse;
      const double weight = std::min(ring.modes, kMostModes);
      const Matrix seen = scaled.transpose() * whitened * scaled;
      const Matrix expected = scaled.transpose() * inverse * scaled;
      tile.seen.col(r) = weight * seen.diagonal().cwiseProduct(variances);
      tile.expected.col(r) = weight * expected.diagonal().cwiseProduct(variances);
      for (Index a = 0; a < terms; ++a) {
        const Index m = spectrum_term(a);
        if (m == a) continue;
        gradient[a] += weight * (seen(m, a) - expected(m, a));
        for (Index b = 0; b < terms; ++b) {
          const Index n = spectrum_term(b);
          if (n != b)
            fisher(a, b) +=
                weight * (expected(m, n) * expected(a, b) + expected(m, b) * expected(a, n));
        }
      }
      // Tiles far above the model count for less, lest a few bright ones set the noise.
      const double excess = inverse.cwiseProduct(ring.tiles[index]).sum() / (target_.size() - 1);
      tile.noise_seen.col(r) =
          whitened.diagonal().cwiseMax(0) / std::sqrt(std::max(1.0, excess / 2));
      tile.noise_expected.col(r) = inverse.diagonal().cwiseMax(0);
    }
    step_levels(tile);
    const Matrix covariance = fisher.ldlt().solve(Matrix::Identity(terms, terms));
    const Vector step = covariance * gradient / 2;
    if (!step.allFinite()) return;
    tile.errors = covariance.diagonal().cwiseMax(0).cwiseSqrt();
    tile.offsets = (tile.offsets + step / std::max(1.0, 4 * step.cwiseAbs().maxCoeff()))
                       .cwiseMax(-2)
                       .cwiseMin(2);
  }

  void step_levels(TileFit& tile) const {
    const Vector seen = tile.seen.rowwise().sum();
    const Vector expected = tile.expected.rowwise().sum();
    for (int f = 0; f < count(foregrounds_); ++f) {
      const Index first = foregrounds_[f].first;
      const double common = level_step(own_terms(f, seen), own_terms(f, expected),
                                       tile.levels[first] / usual_[first]);
      tile.levels[first] *= common;
      for (Index t = first + 1; t <= first + count(foregrounds_[f].keys); ++t)
        tile.levels[t] *= level_step(seen[t] / common, expected[t], tile.levels[t] / usual_[t]);
    }
  }

  /// Where a foreground cannot be seen, its colour stays that of the ring before.
  void step_colour(int f, const Matrix& seen, const Matrix& expected) {
    const Vector before = colours_.row(f);
    for (int r = 0; r < count(rings_); ++r) {
      const double neighbour = before[r > 0 ? r - 1 : std::min(1, count(rings_) - 1)];
      // Half a step, since the tiles' levels move too.
      colours_(f, r) *= std::sqrt(level_step(own_terms(f, seen.col(r)),
                                             own_terms(f, expected.col(r)), before[r] / neighbour));
    }
    const double large_scales =
        std::exp(colours_.row(f).head(std::min(3, count(rings_))).array().log().mean());
    colours_.row(f) /= large_scales;
    for (TileFit& tile : tiles_) tile.levels[foregrounds_[f].first] *= large_scales;
  }

  const std::vector<RingPower>& rings_;
  Vector target_;
  bool cmb_is_foreground_;
  std::vector<Foreground> foregrounds_;
  std::vector<int> owner_;  // each term's foreground
  Vector usual_;            // each term's level
  std::vector<TileFit> tiles_;
  Matrix colours_;  // foreground by ring
  Matrix noise_;
};

}  // namespace

FittedLevels fit_levels(const Sky& sky, const Spectrum& target, bool polarized,
                        const std::vector<RingPower>& rings) {
  LevelFit fit(sky, target, polarized, rings);
  for (int iteration = 0; iteration < kIterations; ++iteration) fit.iterate();
  return fit.result();
}

}  // namespace skysift
