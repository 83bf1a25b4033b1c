#include "skysift/learn/variations.h"

#include "skysift/linear/split.h"

namespace skysift {
namespace {

constexpr double kBrightnessRms = 0.1;
constexpr double kLargestTiltRms = 0.15;
constexpr double kBendRms = 0.012;  // at the channel furthest from the middle
constexpr double kBentShare = 0.3;

using Plane = Pixels Stokes::*;

/// One plane of every channel, as the columns of a matrix, in uK_CMB.
Matrix columns_of(const Sky& sky, Plane plane) {
  Matrix maps(sky.finest().grid->size(), count(sky.channels));
  for (int i = 0; i < maps.cols(); ++i)
    maps.col(i) =
        array((sky.channels[i].maps.*plane).values).cast<double>() * sky.channels[i].to_uk;
  return maps;
}

/// Makes the `foregrounds` in one plane brighter by each channel's `factor`.
void rescale(Sky& sky, Plane plane, const Matrix& foregrounds, const Vector& factor) {
  for (int i = 0; i < factor.size(); ++i) {
    Channel& channel = sky.channels[i];
    Map map(foregrounds.rows());
    array(map) = array((channel.maps.*plane).values) +
                 (foregrounds.col(i).array() * ((factor[i] - 1) / channel.to_uk)).cast<float>();
    channel.maps.*plane = Pixels(std::move(map));
  }
}

/// The logarithm of each channel's frequency, about their mean.
Eigen::ArrayXd log_frequencies(const Sky& sky) {
  Eigen::ArrayXd log_ghz(count(sky.channels));
  for (int i = 0; i < log_ghz.size(); ++i)
    log_ghz[i] = std::log(sky.channels[i].bandpass.nominal_ghz());
  return log_ghz - log_ghz.mean();
}

/// A change of brightness and of spectral index, mostly small, as a factor for each channel.
Vector draw_tilt(const Sky& sky, std::mt19937_64& random) {
  std::normal_distribution normal;
  const double brightness = kBrightnessRms * normal(random);
  const double spread = kLargestTiltRms * std::uniform_real_distribution()(random);
  return (brightness + spread * normal(random) * log_frequencies(sky)).exp();
}

/// A curvature in the spectrum, which dust of several temperatures or kinds of grain has.
Vector draw_bend(const Sky& sky, std::mt19937_64& random) {
  // Over a wide range of frequencies, it must stay a change of a few percent.
  const Eigen::ArrayXd squares = log_frequencies(sky).square();
  return (kBendRms * std::normal_distribution()(random) * squares / squares.maxCoeff()).exp();
}

/// Whether the components whose spectra are fixed by physics are known, and so can be left alone.
bool can_vary(const Patch& patch, const Model& model) {
  const Sky& sky = patch.sky;
  return model.recipe == Recipe::kDefault && patch.truth.contains("cmb") &&
         (patch.truth.contains("y") || model.options.field != Field::kT) &&
         std::ranges::all_of(sky.channels, [&](const Channel& channel) {
           return !channel.is_template && channel.beam == sky.beam.value_or(sky.channels[0].beam);
         });
}

}  // namespace

Variations::Variations(const PatchSet& set, Index originals, const Model& model)
    : set_(set),
      originals_(originals),
      target_(model.options.target),
      varied_((set.size() < kEndless || model.polarized) && can_vary(set.patch(0), model)),
      polarized_(model.polarized) {}

double draw_layer_angle(std::mt19937_64& random) {
  constexpr double kLayered = 0.7;
  const double draw = std::uniform_real_distribution(-1.0, 1.0)(random) / kLayered;
  return std::abs(draw) < 1 ? kPi / 4 * draw : 0;
}

Index Variations::size() const { return varied_ ? kEndless : originals_; }

Patch Variations::patch(Index index) const {
  Patch patch = set_.patch(index % originals_);
  if (!varied_) return patch;
  Sky& sky = patch.sky;
  std::mt19937_64 random(index);
  const bool tilted = set_.size() < kEndless;  // skies that never repeat have their own indices
  Vector factor = tilted ? draw_tilt(sky, random) : Vector::Ones(count(sky.channels));
  const bool bent = polarized_ && std::bernoulli_distribution(kBentShare)(random);
  if (!tilted && !bent) return patch;
  Matrix foregrounds = columns_of(sky, &Stokes::t);
  for (const auto& [name, map] : patch.truth)
    foregrounds.noalias() -=
        array(map).cast<double>().matrix() *
        sky.response(name == target_.name() ? target_ : Spectrum(name)).transpose();
  if (bent) {
    factor.array() *= draw_bend(sky, random).array();
    Index highest = 0;
    log_frequencies(sky).maxCoeff(&highest);
    patch.hidden.resize(foregrounds.rows());
    array(patch.hidden) = foregrounds.col(highest).cast<float>();
  }
  rescale(sky, &Stokes::t, foregrounds, factor);
  if (!polarized_) return patch;
  // The CMB's own Q, U and T are not given, but the weights that are best for E or B all but find
  // them.
  const Vector ones = Vector::Ones(factor.size());
  const Vector weights =
      solve(make_split({{"cmb", ones, 1}}, ones), foregrounds.transpose() * foregrounds, 0 * ones);
  for (const Plane plane : {&Stokes::q, &Stokes::u, &Stokes::temperature}) {
    if ((sky.channels[0].maps.*plane).empty()) continue;
    const Matrix maps = columns_of(sky, plane);
    rescale(sky, plane, maps.colwise() - Vector(maps * weights), factor);
  }
  return patch;
}

}  // namespace skysift
