#include "skysift/learn/survey.h"

#include <Eigen/Eigenvalues>

#include "skysift/core/parallel.h"
#include "skysift/grid/flat.h"
#include "skysift/ilc/combine.h"
#include "skysift/ilc/priors.h"
#include "skysift/ilc/regression.h"

namespace skysift {
namespace {

/// A patch's stack, with and without its signal.
struct Known {
  Tile tile;
  Modes signal;
  Stack foregrounds;
};

/// Takes a patch apart. If the foregrounds trace the signal, as the CIB does y, a fit would learn
/// to remove it. Reflecting the signal through the patch's centre puts an end to that.
Known take_apart(const Model& model, const Patch& patch) {
  patch.sky.check(Field::kT);
  const Map& truth = patch.true_map(model.options.target);
  Known known{Tile(patch.sky, model), {}, {}};
  Stack& stack = known.tile.stack;
  if (!stack.observed.empty() || !array(truth).allFinite()) refuse("a training patch holds NaN");
  known.signal = stack.grid->to_modes(truth, *stack.basis);
  stack.pixels.clear();
  known.foregrounds = stack;
  for (int i = 0; i < stack.size(); ++i)
    array(known.foregrounds.modes[i]) -=
        static_cast<float>(stack.response[i]) * array(known.signal);
  for (Index k = 0; k < stack.basis->size(); ++k) {
    if ((k / stack.basis->columns + k % stack.basis->columns) % 2 == 1) known.signal[k] *= -1;
  }
  for (int i = 0; i < stack.size(); ++i) {
    array(stack.modes[i]) = array(known.foregrounds.modes[i]) +
                            static_cast<float>(stack.response[i]) * array(known.signal);
  }
  return known;
}

/// The covariance of a pixel, from those of the bands.
Matrix pixel_covariance(const std::vector<Sample>& samples, const Grid& grid) {
  Matrix sum = Matrix::Zero(samples[0].covariance.rows(), samples[0].covariance.cols());
  for (const Sample& sample : samples) sum += sample.modes * sample.covariance / grid.area();
  return sum;
}

Vector plain_weights(const Plan& plan, const Matrix& covariance) {
  return solve(plan.split(0), covariance, Vector::Zero(covariance.rows()));
}

/// Which of E and B a set's maps are, if it has the Q and U to tell by.
std::optional<Field> field_of_maps(const Sky& sky) {
  if (std::ranges::any_of(sky.channels,
                          [](const Channel& channel) { return channel.maps.q.empty(); }))
    return std::nullopt;
  const Stokes& maps = sky.channels.back().maps;
  const auto& grid = dynamic_cast<const FlatGrid&>(*sky.finest().grid);
  // Differences between neighbours weigh the small scales, which the patch's edges leave alone.
  const auto steps = [](MapView map) -> Eigen::VectorXf {
    return (array(map).tail(std::ssize(map) - 1) - array(map).head(std::ssize(map) - 1))
        .matrix()
        .normalized();
  };
  const std::vector<Map> fields = grid.rotate_stokes(maps.q.values, maps.u.values, 1);
  const float e = steps(fields[0]).dot(steps(maps.t.values));
  const float b = steps(fields[1]).dot(steps(maps.t.values));
  if (std::max(e, b) < 0.1) return std::nullopt;
  return b > e ? Field::kB : Field::kE;
}

struct Seen {
  std::vector<Sample> data;
  std::vector<Sample> foregrounds;
  Matrix best;  ///< the weights that the truth shows to be best, by band
};

Matrix best_weights(Plan plan, const std::vector<Sample>& foregrounds) {
  plan.response_error.setZero();
  const Regression regression(plan, foregrounds);
  const Matrix beta = regression.coefficients(foregrounds);
  Matrix weights(plan.scale.rows(), plan.size());
  for (int j = 0; j < plan.size(); ++j)
    weights.col(j) = regression.weights(j, beta.col(j), foregrounds[j].covariance);
  return weights;
}

double median(std::vector<double> values) {
  std::ranges::nth_element(values, values.begin() + count(values) / 2);
  return values[values.size() / 2];
}

void summarise_default(Model& model, const Tile& tile, const std::vector<Seen>& seen) {
  Plan plan = tile.plan;
  const Basis& basis = *tile.stack.basis;
  std::vector<Matrix> best;
  const Matrix free = plan.split(0).free;
  Matrix shape = Matrix::Zero(free.cols(), free.cols());
  for (const Seen& one : seen) {
    best.push_back(one.best);
    const Matrix covariance =
        free.transpose() * one.data[std::max(0, plan.size() - 3)].covariance * free;
    shape += covariance / (covariance.trace() + 1e-200);
  }
  plan.options.prior = model.options.prior = learn_prior(plan.ell, best);
  model.axes =
      free * Eigen::SelfAdjointEigenSolver<Matrix>(shape).eigenvectors().rowwise().reverse();

  Matrix typical;
  for (const Seen& one : seen) {
    const Matrix covariances = scale_covariances(model, plan, basis, one.data);
    if (typical.size() == 0) typical.setZero(covariances.rows(), covariances.cols());
    typical += covariances / ((covariances(0, 0) + 1e-200) * count(seen));
  }
  model.whitening = whiten_blocks(typical);

  std::vector<Calibration> calibrations(seen.size());
  std::vector<double> residuals(seen.size());
  parallel_for(count(seen), [&](Index i) {
    calibrations[i] = calibrate(model, plan, basis, seen[i].data);
    for (int j = 0; j < plan.size(); ++j) {
      const Vector weights = calibrations[i].weights.col(j);
      const Sample& band = seen[i].foregrounds[j];
      residuals[i] += band.modes * weights.dot(band.covariance * weights) /
                      (tile.stack.grid->area() * square(calibrations[i].unit));
    }
  });
  model.residual_scale = std::sqrt(std::max(median(residuals), 1e-30));
  Matrix contexts(calibrations[0].context.size(), count(seen));
  for (int i = 0; i < count(seen); ++i) contexts.col(i) = calibrations[i].context;
  const Vector mean = contexts.rowwise().mean();
  model.context.resize(mean.size(), 2);
  model.context << mean,
      ((contexts.colwise() - mean).rowwise().norm() / std::sqrt(count(seen))).cwiseMax(1e-4);
}

void summarise_unet(Model& model, const Tile& tile, const std::vector<Seen>& seen) {
  const Grid& grid = *tile.stack.grid;
  const bool direct = model.recipe == Recipe::kDirect;
  Matrix inputs;
  std::vector<double> targets;
  for (const Seen& one : seen) {
    const Matrix data = pixel_covariance(one.data, grid);
    const Matrix foregrounds = pixel_covariance(one.foregrounds, grid);
    const Vector weights = plain_weights(tile.plan, data);
    const Matrix free =
        direct ? Matrix::Identity(data.rows(), data.cols()) : paper_split(tile.plan, weights).free;
    if (inputs.size() == 0) inputs.setZero(free.cols(), free.cols());
    inputs += free.transpose() * data * free / count(seen);
    targets.push_back(weights.dot((direct ? data : foregrounds) * weights));
  }
  model.whitening = whiten_blocks(inputs);
  model.residual_scale = std::sqrt(std::max(median(targets), 1e-60));
}

}  // namespace

void survey(Model& model, const PatchSet& set, const std::function<bool(Index)>& more) {
  constexpr Index kRound = 16;
  const Patch first = set.patch(0);
  const std::optional<Field> field = field_of_maps(first.sky);
  if (field && model.options.field != Field::kT && model.options.field != *field) {
    refuse("--field is {}, but the set's maps are the {} modes of its q and u",
           name_of(model.options.field), name_of(*field));
  }
  if (field) model.options.field = *field;
  const Tile tile = take_apart(model, first).tile;
  if (tile.plan.split(0).free.cols() == 0)
    refuse("the constraints leave no signal-free map for a network to see");
  model.polarized = field && model.recipe == Recipe::kDefault;
  model.edges = tile.plan.choice.edges;

  std::vector<Seen> seen;
  while (count(seen) < set.size() && (seen.empty() || more(count(seen)))) {
    const Index start = count(seen);
    seen.resize(std::min(set.size(), start + kRound));
    parallel_for(count(seen) - start, [&](Index k) {
      within(std::format("patch {}", start + k), [&] {
        const Known known = take_apart(model, set.patch(start + k));
        Seen& one = seen[start + k];
        one = {tile.samples(known.tile.stack), tile.samples(known.foregrounds), {}};
        if (model.recipe == Recipe::kDefault)
          one.best = best_weights(known.tile.plan, one.foregrounds);
      });
    });
  }
  (model.recipe == Recipe::kDefault ? summarise_default : summarise_unet)(model, tile, seen);
}

Example make_example(const Model& model, const Patch& patch) {
  const Known known = take_apart(model, patch);
  const Tile& tile = known.tile;
  const std::vector<Sample> samples = tile.samples(tile.stack);
  const Calibration calibration =
      model.recipe == Recipe::kDefault
          ? calibrate(model, tile.plan, *tile.stack.basis, samples)
          : calibrate(model, plain_weights(tile.plan, pixel_covariance(samples, *tile.stack.grid)));
  Modes residual = combine_bands(known.foregrounds, tile.plan.windows, calibration.weights);
  if (model.recipe == Recipe::kDirect) array(residual) = -array(known.signal);
  residual[0] = 0;
  array(residual) /= static_cast<float>(calibration.unit);
  return {Features(model, tile, calibration), tile.stack.grid->to_map(residual, *tile.stack.basis)};
}

}  // namespace skysift
