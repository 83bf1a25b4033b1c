#include "skysift/linear/plan.h"

namespace skysift {
namespace {

constexpr int kMaxCoefficients = 600;  // bands times signal-free maps, under one prior

double observed_fraction(const Stack& stack) {
  const double of_grid = stack.weight.empty() ? 1 : array(stack.weight).mean();
  return of_grid * (stack.grid->area() / stack.basis->area);
}

BandChoice choose_bands(const Sky& sky, const Stack& stack, const IlcOptions& options) {
  const Domain domain = options.domain;
  const BandChoice& given = sky.bands;
  const double fraction = observed_fraction(stack);
  if (domain == Domain::kHarmonic) {
    if (!given.edges.empty() && given.widths.empty()) return given;
    const double ratio = stack.grid->curved() ? 1.25 : 1.5;
    return {{},
            {},
            geometric_steps(*stack.basis, std::max(60.0, 4.0 * stack.size()) / fraction, ratio),
            {}};
  }
  if (domain != Domain::kNeedlet) return {};
  if (!given.fwhm_arcmin.empty() || !given.peaks.empty() || !given.edges.empty()) return given;
  // A learnt prior knows how the weights change with ell, so it can afford narrower bands.
  if (options.prior) return {{}, geometric_steps(*stack.basis, 200 / fraction, 1.7), {}, {}};
  return {{}, needlet_peaks(*stack.basis, fraction), {}, {}};
}

/// The multipole at which a band has fallen to a thousandth.
int end_of(const Window& window) {
  int ell = count(window) - 1;
  while (ell > 0 && window[ell] < 1e-3) --ell;
  return ell;
}

/// The mean square of a function of the multipole over a band's modes.
double mean_square(const Window& values, const Window& band, const Basis& basis) {
  double sum = 0;
  for (int ell = 0; ell < count(band); ++ell)
    sum += square(band[ell] * values[ell]) * basis.density[ell];
  return sum / std::max(modes_in(band, basis), 1e-300);
}

/// Power is taken to fall as ell squared, from the multipole `lowest`.
double evenness_of(const Window& band, const Stack& stack, double lowest) {
  Window power(band.size());
  for (int ell = 2; ell < count(band); ++ell)
    power[ell] = band[ell] / std::max<double>(ell, lowest);
  const double sum = modes_in(power, *stack.basis);
  for (double& value : power) value *= value;
  const double squares = modes_in(power, *stack.basis) * modes_in(band, *stack.basis);
  return squares > 0 ? std::min(1.0, square(sum) / squares) : 1;
}

bool band_uses(const Plan& plan, int band, const Sky& sky, const Stack& stack, int channel) {
  if (stack.own.empty()) return true;
  const double own = mean_square(stack.own[channel], plan.windows[band], *stack.basis);
  if (plan.options.textbook && plan.options.domain == Domain::kNeedlet) {
    // pyilc's rule, in which the last band follows the one before.
    const int end = end_of(plan.windows[band > 0 && band == plan.size() - 1 ? band - 1 : band]);
    return own > 0.5 && sky.channels[channel].beam(end) >= 1e-3;
  }
  // A faded channel still has the signal's response, but no longer that of other components, on
  // which deprojections and models rely.
  if (!plan.options.deproject.empty()) return own > 1 - 1e-6;
  return own > (plan.options.textbook ? 0.5 : 0.995);
}

/// Weights on a template are counted in units that make it as bright as the brightest channel.
Vector weight_scales(const Sky& sky, const Stack& stack) {
  const auto observed =
      static_cast<double>(std::ranges::count(sky.channels, false, &Channel::is_template));
  Vector scale = Vector::Constant(stack.size(), std::sqrt(observed) / stack.response.norm());
  if (observed == stack.size()) return scale;
  Vector rms(stack.size());
  double brightest = 0;
  for (int i = 0; i < stack.size(); ++i) {
    rms[i] = stack.modes.empty()
                 ? array(stack.pixels[i].values).matrix().stableNorm() * stack.to_uk[i]
                 : array(stack.modes[i]).matrix().stableNorm();
    if (!sky.channels[i].is_template) brightest = std::max(brightest, rms[i]);
  }
  for (int i = 0; i < stack.size(); ++i) {
    if (sky.channels[i].is_template && rms[i] > 0 && brightest > 0) scale[i] *= brightest / rms[i];
  }
  return scale;
}

}  // namespace

Bands make_bands(const BandChoice& choice, int lmax) {
  if (!choice.fwhm_arcmin.empty()) return gaussian_needlets(choice.fwhm_arcmin, lmax);
  if (!choice.peaks.empty()) return cosine_needlets(choice.peaks, lmax);
  if (!choice.widths.empty()) return tapered_top_hats(choice.edges, choice.widths, lmax);
  return top_hats(choice.edges, lmax);
}

Matrix interpolation(const Vector& from, const Vector& to) {
  Matrix result = Matrix::Zero(to.size(), from.size());
  for (Index j = 0; j < to.size(); ++j) {
    const Index above =
        std::min<Index>(std::ranges::lower_bound(from, to[j]) - from.begin(), from.size() - 1);
    const Index below = std::max<Index>(0, above - 1);
    const double t =
        above == below
            ? 1
            : std::min(1.0, std::log(to[j] / from[below]) / std::log(from[above] / from[below]));
    result(j, below) += 1 - t;
    result(j, above) += t;
  }
  return result;
}

void resolve_defaults(Sky& sky, IlcOptions& options) {
  constexpr Index kLargePatch = 512L * 512;
  sky.check(options.field);
  if (options.domain == Domain::kAuto) {
    const Grid& grid = *sky.finest().grid;
    const bool needlets =
        !sky.bands.fwhm_arcmin.empty() || !sky.bands.peaks.empty() || !sky.bands.widths.empty();
    options.domain = grid.curved() || grid.size() > kLargePatch || needlets ? Domain::kNeedlet
                                                                            : Domain::kHarmonic;
  }
  if (!sky.beam) sky.beam = default_beam(sky, !has_bands(options.domain));
}

bool seeks_clusters(const Sky& sky, const IlcOptions& options) {
  if (!options.uses(Stage::kTracing) || options.field != Field::kT) return false;
  return sky.response(options.target).normalized().dot(sky.response(Spectrum("y")).normalized()) >
         0.99;
}

StackOptions stack_options(const Sky& sky, const IlcOptions& options, Preparation* preparation) {
  StackOptions result{options.field, sky.response(options.target)};
  result.preparation = preparation;
  // The edges of a cut sky couple E and B across top hats, and would spread amplified noise.
  const bool capped = options.domain == Domain::kHarmonic && options.field != Field::kT &&
                      result.steps().capped_gain;
  if (options.textbook && !capped) result.max_gain = 1e6;
  result.partial_coverage =
      is_local(options.domain) && !options.textbook && options.deproject.empty();
  result.need_modes = has_bands(options.domain) || seeks_clusters(sky, options) ||
                      std::ranges::any_of(sky.channels, &Channel::has_cut);
  return result;
}

std::vector<Constraint> Plan::constraints(int band, const Vector& unconstrained) const {
  std::vector<Constraint> constraints = {shared[0]};
  for (int k = 0; k < count(nulled); ++k) {
    const Deprojection& one = options.deproject[k];
    if (!one.applies_to(band) || one.chosen()) continue;
    if (one.strength < 1 && unconstrained.size() == 0) continue;
    const double left = one.strength < 1 ? (1 - one.strength) * unconstrained.dot(nulled[k]) : 0;
    constraints.push_back({one.spectrum.name(), nulled[k], left});
  }
  return constraints;
}

Split Plan::split(int band, const Vector& unconstrained) const {
  try {
    return make_split(constraints(band, unconstrained), scale.col(band));
  } catch (const InputError& error) {
    refuse("band {} (multipoles near {:.0f}): {}", band, ell[band], error.what());
  }
}

Split Plan::own_split() const {
  Vector sizes = scale.topRows(channels).rowwise().maxCoeff();
  sizes = (sizes.array() > 0).select(sizes, sizes.maxCoeff());
  std::vector<Constraint> constraints = shared;
  for (Constraint& constraint : constraints) constraint.response.conservativeResize(channels);
  return make_split(constraints, sizes);
}

Vector Plan::own_weights(const Vector& weights) const {
  if (!network_weights) return weights.head(channels);
  return weights.head(channels) + weights.tail(1)[0] * *network_weights;
}

double Plan::work_below(int band) const {
  Vector pixels(size());
  for (int j = 0; j < size(); ++j) pixels[j] = square(static_cast<double>(windows[j].size()));
  return pixels.head(band).sum() / pixels.sum();
}

bool Plan::restricted(int band) const {
  return (scale.col(band).array() == 0).any() ||
         std::ranges::any_of(options.deproject, [&](const Deprojection& one) {
           return one.applies_to(band) && !one.complete() && !one.chosen();
         });
}

bool Plan::partial(int band) const {
  return std::ranges::any_of(options.deproject, [&](const Deprojection& one) {
    return one.applies_to(band) && one.strength < 1 && !one.chosen();
  });
}

Plan make_plan(const Sky& sky, const Stack& stack, const IlcOptions& options) {
  Plan plan;
  plan.options = options;
  plan.channels = stack.size();
  plan.choice = choose_bands(sky, stack, options);
  plan.windows = make_bands(plan.choice, stack.basis->lmax);
  if (!options.textbook && plan.size() * (stack.size() - 1) > kMaxCoefficients) {
    refuse(
        "{} bands times {} signal-free maps is past the limit of {}; use fewer bands, or "
        "--textbook",
        plan.size(), stack.size() - 1, kMaxCoefficients);
  }
  plan.shared = {{options.target.name(), stack.response, 1}};
  for (const Deprojection& one : options.deproject) {
    if (one.first_band >= plan.size()) {
      refuse("cannot deproject {}: the bands are numbered 0 to {}", one.text(), plan.size() - 1);
    }
    plan.nulled.push_back(sky.response(one.spectrum));
    if (one.complete()) plan.shared.push_back({one.spectrum.name(), plan.nulled.back(), 0});
  }
  if (stack.response.isZero(0)) refuse("no channel responds to the target");
  plan.gain_error.resize(stack.size());
  for (int i = 0; i < stack.size(); ++i) {
    const Channel& channel = sky.channels[i];
    plan.bandpasses.push_back(channel.is_template ? std::nullopt : std::optional(channel.bandpass));
    plan.gain_error[i] = channel.gain_error;
  }
  plan.evenness.setOnes(plan.size());
  const double lowest = 2 / std::sqrt(observed_fraction(stack));
  for (int j = 0; j < plan.size() && has_bands(options.domain); ++j)
    plan.evenness[j] = evenness_of(plan.windows[j], stack, lowest);
  plan.noise_gain.setOnes(stack.size(), plan.size());
  plan.ell.resize(plan.size());
  plan.scale = weight_scales(sky, stack).replicate(1, plan.size());
  plan.response_error.resize(stack.size(), plan.size());
  for (int j = 0; j < plan.size(); ++j) {
    plan.ell[j] = centre_of(plan.windows[j], *stack.basis);
    for (int i = 0; i < stack.size(); ++i) {
      const Channel& channel = sky.channels[i];
      if (!band_uses(plan, j, sky, stack, i)) plan.scale(i, j) = 0;
      if (!stack.amplification.empty())
        plan.noise_gain(i, j) = mean_square(stack.amplification[i], plan.windows[j], *stack.basis);
      // A Gaussian's log falls as the square of its width.
      const double of_beam =
          2 * channel.beam_error * std::log(std::max(channel.beam(plan.ell[j]), 1e-9));
      plan.response_error(i, j) =
          std::abs(stack.response[i]) * std::hypot(channel.gain_error, of_beam);
    }
    plan.split(j, Vector::Zero(stack.size()));
  }
  return plan;
}

void add_channel(Plan& plan, double response, double scale) {
  const Index n = plan.scale.rows();
  const auto extend = [&](Vector& responses, double value) {
    responses.conservativeResize(n + 1);
    responses[n] = value;
  };
  const double relative_error = plan.response_error.col(0).norm() / plan.shared[0].response.norm();
  for (Constraint& constraint : plan.shared)
    extend(constraint.response, response * constraint.value);
  for (Vector& responses : plan.nulled) extend(responses, 0);
  plan.scale.conservativeResize(n + 1, Eigen::NoChange);
  plan.scale.row(n).setConstant(scale);
  plan.response_error.conservativeResize(n + 1, Eigen::NoChange);
  plan.response_error.row(n).setConstant(response * relative_error);
}

}  // namespace skysift
