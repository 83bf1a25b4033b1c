#include "skysift/ilc/estimator.h"

#include <deque>

#include "skysift/ilc/checks.h"
#include "skysift/ilc/splits.h"
#include "skysift/methods/fourier_cut.h"
#include "skysift/methods/peaks.h"
#include "skysift/methods/sources.h"
#include "skysift/methods/tracing.h"
#include "skysift/sky/purify.h"

namespace skysift {
namespace {

void check_choosable(const Sky& sky, const IlcOptions& options, bool simulated) {
  if (options.textbook || options.cross_splits || simulated)
    refuse(
        "strength=auto needs the default fit, not --textbook, --cross-splits or --covariance-from");
  for (const Channel& channel : sky.channels) {
    if (!channel.is_template && channel.splits.empty()) {
      refuse(
          "channel {}: strength=auto must tell foregrounds from noise; give it two `splits` or "
          "more, or give the strength as a number",
          channel.name);
    }
  }
}

Json findings_of(const Plan& plan, const std::vector<BandWeights>& weights) {
  Json bands = Json::array();
  for (int part = 0; part < count(weights); ++part) {
    const int j = std::min(part, plan.size() - 1);  // regions share one band
    const Vector& mean = weights[part].mean;
    bands.push_back({{"ell", plan.ell[j]},
                     {"weights", to_list(mean.head(plan.channels))},
                     {"calibration_rms", mean.cwiseProduct(plan.response_error.col(j)).norm()}});
    if (!weights[part].findings.is_null()) bands.back().update(weights[part].findings);
    if (!plan.guarded) continue;
    const auto amplitude = weights[part].weights.bottomRows(1);
    bands.back()["guard"] = {
        {"mean", mean.tail(1)[0]}, {"min", amplitude.minCoeff()}, {"max", amplitude.maxCoeff()}};
  }
  return {{"domain", name_of(plan.options.domain)}, {"bands", bands}};
}

/// A copy of a leaky stack to fit weights to. What E leaks into the largest scales would mislead a
/// fit, but a few rounds remove enough of it.
Stack nearly_pure(Stack stack) {
  constexpr int kRounds = 4;
  purify(stack, stack.modes, kRounds);
  return stack;
}

Plan trusted(Plan plan, double trust, const Pooled& pooled) {
  if (!plan.options.prior) return plan;
  plan.options.prior->trust = trust;
  plan.options.prior->pooled = pooled;
  return plan;
}

}  // namespace

Estimator::Estimator(Sky sky, IlcOptions options, const Sky* simulation, Purify purify) {
  if (simulation != nullptr && options.cross_splits)
    refuse("take the covariance from splits or from a simulation, not both");
  resolve_defaults(sky, options);
  check_fittable(sky, options.field);
  if (options.chooses_strengths()) check_choosable(sky, options, simulation != nullptr);
  solution_.options = options;
  solution_.preparation = prepare(sky, options.field, !options.textbook);
  if (options.domain == Domain::kNeedlet && !options.textbook)
    solution_.preparation.purify = purify;
  for (const Channel& channel : sky.channels) {
    if (!channel.is_template) solution_.bandpasses.push_back(channel.bandpass);
    if (options.cross_splits && channel.splits.size() != 2)
      refuse("channel {}: a cross-split covariance needs two splits", channel.name);
  }
  const bool has_splits = std::ranges::any_of(
      sky.channels, [](const Channel& channel) { return !channel.splits.empty(); });
  std::vector<std::pair<Sky, double>> others;
  std::optional<Sky> noise;
  if (options.cross_splits) {
    others = {{from_splits(sky, options.field, false), 1},
              {from_splits(sky, options.field, true), -1}};
  } else if (simulation != nullptr) {
    Sky& other = others.emplace_back(*simulation, 1).first;
    other.beam = sky.beam;
    other.lmax = sky.lmax;
    other.taper_width = sky.taper_width;
    other.regions = sky.regions;
    other.check(options.field);
    require_instrument(describe_instrument(other), describe_instrument(sky),
                       {"freq_ghz", "grid", "channel_beam_arcmin"}, "the simulation");
    within("the simulation must cover the data",
           [&] { impose(solution_.preparation, other, options.field); });
  } else if (has_splits && (options.uses(Stage::kModel) || options.chooses_strengths())) {
    noise = from_splits(sky, options.field, true);
  }

  sky_ = std::make_unique<PreparedSky>(std::move(sky), options, solution_.preparation);
  solution_.choice = sky_->plan().choice;
  solution_.instrument = sky_->instrument();
  solution_.regions = sky_->regions().labels;
  for (int field = 0; field < count(sky_->stacks()); ++field)
    solution_.cut_modes.at(field) = fit_cut_modes(sky_->sky(), sky_->stacks()[field]);
  sky_->replace_cut_modes(solution_.cut_modes);
  if (noise) noise_ = prepare_other(std::move(*noise));
  for (auto& [other, sign] : others) terms_.emplace_back(prepare_other(std::move(other)), sign);
}

std::unique_ptr<PreparedSky> Estimator::prepare_other(Sky sky) {
  auto other =
      std::make_unique<PreparedSky>(std::move(sky), solution_.options, solution_.preparation);
  other->replace_cut_modes(solution_.cut_modes);
  return other;
}

void Estimator::deproject(std::vector<Deprojection> deprojections) {
  solution_.options.deproject = std::move(deprojections);
  solution_.sources.reset();
  sky_->replan(solution_.options);
  sought_sources_ = false;
}

void Estimator::add_sources() {
  if (std::exchange(sought_sources_, true) || !terms_.empty()) return;
  std::vector<Modes> templates;
  solution_.sources = find_sources(sky_->sky(), sky_->stack(), sky_->plan(), templates);
  if (solution_.sources) sky_->add_templates(std::move(templates), solution_.sources->scale);
}

Fit Estimator::fit_field(const Plan& plan, int field) {
  std::deque<Stack> purified;
  const auto to_fit = [&](const PreparedSky& sky) -> const Stack& {
    const Stack& own = sky.stacks()[field];
    return own.leaky ? purified.emplace_back(nearly_pure(own)) : own;
  };
  const Stack& stack = terms_.empty() ? to_fit(*sky_) : sky_->stacks()[field];
  Evidence evidence{{}, noise_ ? &to_fit(*noise_) : nullptr};
  for (const auto& [other, sign] : terms_) evidence.terms.push_back({&to_fit(*other), sign});
  std::optional<Stack> calm;
  if (terms_.empty()) {
    calm = without_peaks(plan, stack, solution_.sources ? solution_.sources->gate : MapView());
    evidence.terms.push_back({calm ? &*calm : &stack});
  }
  return fit_weights(plan, evidence, sky_->regions(), sky_->bands(field));
}

/// Fits again, with a foreground nulled. A network has seen that foreground, and its prior was
/// learnt with it, so both go.
std::vector<BandWeights> Estimator::fit_without(const Deprojection& tracer) {
  const Stack& stack = sky_->stack();
  const bool guarded = sky_->plan().guarded;
  IlcOptions options = solution_.options;
  options.deproject = {tracer};
  options.prior.reset();
  sky_->replan(options);
  sought_sources_ = false;
  add_sources();
  std::vector<BandWeights> weights = fit_field(sky_->plan(), sky_->wanted()).weights;
  if (!guarded) return weights;
  // Saved weights will meet the network's channel again, and must give it nothing.
  sky_->add_network(Modes(stack.basis->size()), {});
  for (BandWeights& band : weights) {
    band.weights.conservativeResizeLike(Matrix::Zero(stack.size(), band.weights.cols()));
    band.mean.conservativeResizeLike(Vector::Zero(stack.size()));
  }
  return weights;
}

Trial Estimator::trial(Index patch, double trust) const {
  const Plan& plan = sky_->plan();
  return {patch, trusted(plan, trust, {}), {band_samples(sky_->stack(), plan.windows), {}}};
}

Solution Estimator::fit(double trust, const Pooled& pooled) {
  add_sources();
  const Plan plan = trusted(sky_->plan(), trust, pooled);
  solution_.fields.resize(sky_->stacks().size());
  std::optional<Tracing> tracing;
  for (const int field : sky_->fields()) {
    Fit fit = fit_field(plan, field);
    if (terms_.empty()) tracing = find_tracing(sky_->sky(), plan, sky_->stack(), fit);
    solution_.fields[field] =
        tracing && tracing->cib ? fit_without(*tracing->cib) : std::move(fit.weights);
  }
  const std::vector<BandWeights>& weights = solution_.fields[sky_->wanted()];
  solution_.findings = findings_of(sky_->plan(), weights);
  if (tracing) {
    if (tracing->cib) solution_.findings["deprojected"] = tracing->cib->text();
    solution_.findings["cib_at_peaks"] = tracing->excess;
    solution_.findings["cib_fill"] = tracing->fill;
    for (int j = 0; j < count(weights); ++j)
      solution_.findings["bands"][j]["cib_bias"] =
          plan.own_weights(weights[j].mean).dot(tracing->companion);
  }
  if (solution_.sources)
    solution_.findings["source_pixels"] = (array(solution_.sources->gate) > 0).count();
  if (const auto& cut = solution_.cut_modes.at(sky_->wanted()); cut && cut->lost_from())
    solution_.findings["lost_modes"] = {{"fourier_cut", cut->cut}, {"from_ell", *cut->lost_from()}};
  return solution_;
}

}  // namespace skysift
