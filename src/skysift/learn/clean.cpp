#include "skysift/learn/clean.h"

#include "skysift/core/statistics.h"
#include "skysift/ilc/estimator.h"
#include "skysift/learn/recipes/recipe.h"
#include "skysift/learn/sky_tiles.h"
#include "skysift/spectral/spectra.h"

namespace skysift {
namespace {

IlcOptions linear_options(const Model& model, const Sky& sky, bool scalar) {
  IlcOptions options = model.options;
  // With the noise measured, the model of the sky knows the weights better than simulations do.
  const auto split = [](const Channel& channel) { return !channel.splits.empty(); };
  if (model.follows_ilc() && std::ranges::any_of(sky.channels, split)) options.prior.reset();
  if (scalar) options.field = Field::kT;
  options.textbook = !recipe_of(model).guarded();
  options.domain = options.textbook ? Domain::kGlobal : Domain::kAuto;
  return options;
}

/// Sets the sky's beam to the model's, unless it asks for one, and refuses what the model is not
/// for.
Sky checked(Sky sky, const Model& model, Field field) {
  sky.check(field);
  if (!sky.beam) {
    sky.beam = default_beam(sky, false);
    if (const double wanted = model.instrument.at("beam_arcmin");
        sky.beam->fwhm_arcmin() != wanted &&
        std::ranges::any_of(sky.channels,
                            [&](const Channel& channel) { return channel.beam != *sky.beam; })) {
      sky.beam = Beam(wanted);
    }
  }
  Json given = describe_instrument(sky);
  // Tiles of the sphere are resampled, so there the pixels need only be about right.
  const double ratio =
      given["pixel_arcmin"].get<double>() / model.instrument.at("pixel_arcmin").get<double>();
  if (sky.finest().grid->curved() && std::abs(ratio - 1) < 0.1)
    given["pixel_arcmin"] = model.instrument["pixel_arcmin"];
  require_instrument(model.instrument, given,
                     {"freq_ghz", "beam_arcmin", "channel_beam_arcmin", "pixel_arcmin"},
                     "the model");
  return sky;
}

struct NetworkPass {
  Map correction;  ///< to subtract from the estimate of the prior, or of `weights`
  Matrix calibrations;
  Json findings;
  bool tiled = false;
};

Json describe(const Model& model, const SkyTiles& tiles,
              const std::vector<Calibration>& calibrations, const std::vector<Vector>& products) {
  if (!recipe_of(model).guarded()) return Json::object();
  Vector shares = Vector::Zero(products[0].size());
  std::array<std::vector<double>, 2> distances;  // of the tiles outside the mask, and inside it
  for (int i = 0; i < count(calibrations); ++i) {
    shares += square(calibrations[i].unit) * products[i];
    distances.at(tiles.inside(i) ? 1 : 0)
        .push_back(calibrations[i].context.norm() / std::sqrt(calibrations[i].context.size()));
  }
  shares /= std::max(shares.sum(), 1e-300);
  const Index p = model.whitening.rows();
  Json json = {{"distance_from_training", median(distances.at(distances[1].empty() ? 0 : 1))}};
  const std::array<const char*, kScales> names = {"fine", "medium", "coarse"};
  for (int band = 0; band < kScales; ++band)
    json["shares"][names.at(band)] = to_list(shares.segment(band * p, p));
  json["shares"][model.polarized ? "stokes" : "joint"] = shares.tail(1)[0];
  return json;
}

/// Runs the network over every tile. `weights` are those of the recipes that start from one set.
NetworkPass run_network(const Model& model, const Predictor& predictor, const SkyTiles& tiles,
                        const SkyTiles* data, const Record* saved, const Vector& weights) {
  const RecipeSteps& recipe = recipe_of(model);
  const Index size = tiles.tiling().size();
  const Matrix frozen = saved == nullptr ? Matrix() : saved->matrix("tiles", -1, size);
  std::vector<Calibration> calibrations(size);
  std::vector<Vector> products(size);
  NetworkPass pass;
  pass.tiled = !tiles.tiling().trivial();
  pass.correction = tiles.tiling().blend([&](Index index) {
    const Tile tile = tiles.tile(index);
    Calibration& calibration = calibrations[index];
    calibration = saved != nullptr ? Calibration::unflatten(frozen.col(index), model)
                                   : recipe.calibrate(model, tile, weights);
    const NetworkInput input = recipe.input(model, tile, calibration);
    Prediction prediction =
        data == nullptr ? predictor(input)
                        : predictor(recipe.input(model, data->tile(index), calibration), &input);
    products[index] = std::move(prediction.shares);
    array(prediction.residual) *= static_cast<float>(calibration.unit);
    recipe.complete(prediction.residual, model, tile, calibration, pass.tiled);
    return std::move(prediction.residual);
  });
  if (!array(pass.correction).allFinite())
    refuse("the network's correction is not finite; check the channels' units");
  pass.calibrations.resize(calibrations[0].flatten().size(), size);
  for (Index i = 0; i < size; ++i) pass.calibrations.col(i) = calibrations[i].flatten();
  pass.findings = describe(model, tiles, calibrations, products);
  return pass;
}

/// Scales the odds that a network is right about a sky. Training skies lie at a distance of about
/// 1, and rarely beyond 2.
double trust_in(const Model& model, const NetworkPass& pass) {
  // A few channels cannot tell unfamiliar polarized dust from familiar, so the distance misses it.
  // There the data must earn the network its place: those of a large sky do, or of a whole set.
  constexpr double kUnproven = 1e-3;
  const double start = model.polarized && !model.follows_ilc() ? kUnproven : 1;
  const double distance = pass.findings.at("distance_from_training");
  return start * std::exp(-4 * std::clamp(square(distance) - 4, 0.0, 100.0));
}

void require_whole_channels(const PreparedSky& prepared) {
  const Stack& stack = prepared.stack();
  for (int i = 0; i < count(stack.own); ++i) {
    if (std::ranges::min(stack.own[i]) == 1) continue;
    refuse(
        "channel {} does not resolve the output's beam, so a network could undo the deprojection; "
        "leave it out, or ask for a wider beam or a lower lmax",
        prepared.sky().channels[i].name);
  }
}

/// A sky as the network meets it: prepared, less what the spectral fit finds, and cut into tiles.
class ExaminedSky {
 public:
  /// With `saved`, it is prepared as that sky was. With `data`, it takes that one's spectral fit.
  ExaminedSky(const Model& model, Sky sky, bool scalar, const Record* saved,
              const ExaminedSky* data) {
    if (saved != nullptr) solution = Solution::from_record(*saved);
    const IlcOptions options = solution ? solution->options : linear_options(model, sky, scalar);
    sky = checked(std::move(sky), model, options.field);
    const Sky rest = maps_beside(sky, model, scalar);
    if (solution) {
      replayed_.emplace(std::move(sky), *solution);
    } else {
      estimator.emplace(std::move(sky), options);
    }
    if (!options.deproject.empty()) require_whole_channels(prepared());
    if (data != nullptr) {
      spectra = data->spectra;
    } else if (saved != nullptr) {
      spectra = Spectra(prepared(), saved->header);
    } else if (recipe_of(model).guarded()) {
      spectra = Spectra(prepared(), model.follows_ilc());
    }
    spectra.subtract_from(prepared());
    tiles.emplace(model, prepared(), rest);
  }

  PreparedSky& prepared() { return estimator ? estimator->sky() : *replayed_; }

  /// Adds the candidates that the guard chooses among: any templates, and then the network.
  void offer(const Model& model, const NetworkPass& pass) {
    if (estimator) estimator->add_sources();
    spectra.offer_to(prepared());
    recipe_of(model).offer(prepared(), model, pass.correction, pass.tiled);
  }

  std::optional<Solution> solution;
  std::optional<Estimator> estimator;  ///< unless the solution was saved
  Spectra spectra;
  std::optional<SkyTiles> tiles;

 private:
  std::optional<PreparedSky> replayed_;
};

/// Runs the network, fits whatever was not `saved`, and applies it all.
Cleaning finish(const Model& model, const Predictor& predictor, ExaminedSky& sky,
                const Record* saved, const ExaminedSky* data, const Pooled& pooled = {}) {
  const RecipeSteps& recipe = recipe_of(model);
  const bool guarded = recipe.guarded();
  PreparedSky& prepared = sky.prepared();
  Vector weights;
  if (!guarded) {
    if (sky.estimator) sky.solution = sky.estimator->fit();
    weights = sky.solution->fields[prepared.wanted()][0].mean;
  }
  NetworkPass pass = run_network(model, predictor, *sky.tiles,
                                 data != nullptr ? &*data->tiles : nullptr, saved, weights);
  if (guarded) {
    sky.offer(model, pass);
    if (sky.estimator) sky.solution = sky.estimator->fit(trust_in(model, pass), pooled);
  }
  Estimate estimate = prepared.apply(*sky.solution);
  const Map& correction = estimate.extras["correction"] =
      prepared.publish(std::move(pass.correction));
  recipe.correct(estimate.maps[0], correction);
  estimate.findings.update(pass.findings);
  estimate.findings.update(sky.spectra.findings());

  Record record = sky.solution->to_record();
  record.header["model"] = model.training.at("id");
  record.header.update(sky.spectra.choices());
  record.put("tiles", pass.calibrations);
  return {std::move(estimate), std::move(record)};
}

}  // namespace

Cleaner::Cleaner(Model model, const std::string& device)
    : model_(std::move(model)), predictor_(model_, device) {}

void Cleaner::check(const Record* saved, bool linearizing) const {
  if (linearizing && (saved == nullptr || !recipe_of(model_).guarded()))
    refuse("linearizing needs saved weights and a model of the default recipe");
  if (saved != nullptr && saved->header.value("model", Json()) != model_.training.at("id"))
    refuse("the saved weights were not made by `clean` with this model");
}

std::function<Estimate(Sky)> Cleaner::linearized(Record saved, Sky data) const {
  check(&saved, true);
  auto at = std::make_shared<const ExaminedSky>(model_, std::move(data), false, &saved, nullptr);
  return [this, at, saved = std::move(saved)](Sky sky) {
    ExaminedSky one(model_, std::move(sky), false, &saved, at.get());
    return finish(model_, predictor_, one, &saved, at.get()).estimate;
  };
}

Pooling Cleaner::pool(const PatchSet& set) const {
  constexpr Index kMostTried = 32;
  const bool worthwhile = model_.options.prior && recipe_of(model_).guarded() && set.size() > 1;
  std::vector<std::optional<Trial>> tried(worthwhile ? std::min(set.size(), kMostTried) : 0);
  parallel_for(count(tried), [&](Index k) {
    const Index patch = k * set.size() / count(tried);
    try {
      ExaminedSky sky(model_, set.patch(patch).sky, true, nullptr, nullptr);
      const NetworkPass pass = run_network(model_, predictor_, *sky.tiles, nullptr, nullptr, {});
      sky.offer(model_, pass);
      tried[k] = sky.estimator->trial(patch, trust_in(model_, pass));
    } catch (const InputError&) {
      tried[k].reset();  // it is refused again, by its number, when its turn comes
    }
  });
  std::vector<Trial> trials;
  for (std::optional<Trial>& one : tried) {
    if (one) trials.push_back(std::move(*one));
  }
  return Pooling(std::move(trials));
}

Cleaning Cleaner::operator()(Sky sky, bool scalar, const Record* saved, const Sky* data,
                             const Pooled& pooled) const {
  check(saved, data != nullptr);
  const bool linear = recipe_of(model_).guarded();
  Splits splits(sky, linear_options(model_, sky, scalar).field,
                linear ? Splits::Method::kLinear : Splits::Method::kNonlinear);
  std::optional<ExaminedSky> of_data;
  if (data != nullptr) of_data.emplace(model_, *data, scalar, saved, nullptr);
  const ExaminedSky* at = of_data ? &*of_data : nullptr;
  ExaminedSky whole(model_, std::move(sky), scalar, saved, at);
  Cleaning result = finish(model_, predictor_, whole, saved, at, pooled);
  if (linear && at == nullptr) at = &whole;
  result.estimate =
      splits.add_to(splits.applied(std::move(result.estimate), whole.prepared()), [&](Sky split) {
        ExaminedSky one(model_, std::move(split), scalar, &result.solution, at);
        return splits.applied(finish(model_, predictor_, one, &result.solution, at).estimate,
                              one.prepared());
      });
  return result;
}

}  // namespace skysift
