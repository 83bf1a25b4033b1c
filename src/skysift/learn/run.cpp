#include "skysift/learn/run.h"

#include <ATen/core/grad_mode.h>

#include "skysift/core/parallel.h"
#include "skysift/core/team.h"
#include "skysift/learn/pool.h"
#include "skysift/learn/recipes/recipe.h"
#include "skysift/learn/tensors.h"
#include "skysift/learn/variations.h"

namespace skysift {
namespace {

constexpr int kValidations = 20;  // in a run, or one an epoch if that is more often
constexpr int kPatience = 8;      // validations without a new best before a U-Net stops

at::ScalarType precision_of(const TrainOptions& options, [[maybe_unused]] bool unet,
                            at::Device device) {
  if (options.precision != "auto")
    return options.precision == "float32" ? at::kFloat : at::kBFloat16;
#ifdef __x86_64__
  // The small network waits on memory and casts, not on arithmetic.
  if (unet && __builtin_cpu_supports("avx512bf16")) return at::kBFloat16;
#endif
  return device.is_cuda() ? at::kBFloat16 : at::kFloat;
}

/// The share of a run that goes to making examples. A survey's are slow to simulate, and so noisy
/// that a network soon learns a few hundred by heart.
double reading_share(const Model& model) { return model.follows_ilc() ? 0.45 : 0.12; }

void for_each_thread(Index count, const std::function<void(Index)>& work) {
  parallel_for(count, [&](Index i) {
    keep_to_this_thread();
    work(i);
  });
}

nets::LearnerOptions learner_options(const TrainOptions& training, bool unet) {
  nets::LearnerOptions options;
  options.large_scale_weight = training.large_scale_weight;
  options.for_each = for_each_thread;
  if (!unet) {
    options.orthogonal = true;
    options.adam_rate = 3e-3;
    options.weight_decay = 0.02;
  }
  if (team::size() > 1) {
    options.average = [](at::Tensor& flat) {
      team::sum({flat.data_ptr<float>(), static_cast<size_t>(flat.numel())});
      flat /= team::size();
    };
  }
  return options;
}

/// What a checkpoint holds beside its tensors.
struct Position {
  int step = 0;
  double seconds = 0;
  double start = 0;
  double reading = 0;
  Index read = 0;
  double validated = 0;
  int validated_step = 0;
  double best = 1e300;
  int stale = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Position, step, seconds, start, reading, read, validated,
                                   validated_step, best, stale)

Index validation_size(const PatchSet& set, const Model& model, bool unet) {
  const Index affordable = std::max<Index>(16, 2000000 / square<Index>(model.tile_side));
  return std::clamp<Index>(set.size() / (unet ? 9 : 24), 1, std::min<Index>(affordable, 128));
}

class Run {
 public:
  Run(Model model, const PatchSet& set, const TrainOptions& options, Budget budget,
      const Checkpoints& checkpoints)
      : model_(std::move(model)),
        unet_(recipe_of(model_).regimen(model_).unet),
        options_(options),
        budget_(budget),
        checkpoints_(checkpoints),
        device_(choose_device(options.device)),
        network_(make_network(model_, device_, options.seed)),
        learner_(*network_, learner_options(options, unet_)),
        held_out_(validation_size(set, model_, unet_)),
        validation_(model_, set, set.size() - held_out_, held_out_),
        varied_(set, set.size() - held_out_, model_),
        pool_(model_, varied_, team::rank(), std::max<Index>(1, varied_.size() / team::size()),
              team::size()) {
    network_->set_precision(precision_of(options, unet_, device_));
    model_.tensors = to_arrays(network_->tensors());
    if (checkpoints.resume == nullptr) return;
    const Record& saved = *checkpoints.resume;
    at_ = nlohmann::json(saved.header.at("position")).get<Position>();
    load_arrays(network_->tensors(), saved.floats, "current.");
    load_arrays(learner_.state(), saved.floats, "optimiser.");
  }

  Model finish() {
    validation_.read_until(validation_.capacity());
    read_first_examples();
    const Stopwatch once;
    validation_loss();
    const double validating = once.seconds();
    if (at_.step == 0) at_.start = budget_.seconds();
    // An optimiser's step may be as slow as a validation; the rest is for starting and saving.
    const double reserve = team::first(1.5 * validating) + 1.2;
    budget_.begin(at_.start, reserve);

    Progress progress("training");
    Stopwatch since_checkpoint;
    double loss = 0;
    int steps = 0;
    for (double fraction = budget_.fraction(at_.step); fraction < 1 && at_.stale < kPatience;) {
      const Stopwatch stepping;
      loss += step(fraction);
      ++steps;
      read_more_examples();
      if (budget_.timed()) budget_.begin(at_.start, reserve + team::first(stepping.seconds()));
      fraction = budget_.fraction(at_.step);
      if (fraction >= 1 || validation_due(fraction)) {
        validate(fraction, std::exchange(loss, 0) / std::exchange(steps, 0));
      }
      if (team::first(since_checkpoint.seconds()) >= options_.checkpoint_seconds) {
        save();
        since_checkpoint = {};
      }
      progress.update(fraction, at_.best < 1e300 ? std::format("step {}, validation loss {:.4f}",
                                                               at_.step, at_.best)
                                                 : std::format("step {}", at_.step));
      check_interrupt();
    }
    note(std::format("trained for {} steps on {} patches{}", at_.step, pool_.read(),
                     at_.stale < kPatience ? "" : ", until the validation loss stopped falling"));
    model_.training["steps_taken"] = at_.step;
    return std::move(model_);
  }

 private:
  void read_first_examples() {
    if (at_.step > 0) return pool_.read_until(at_.read);
    if (!budget_.timed())
      return pool_.read_until(
          std::min(pool_.capacity(), 16 + Index{options_.steps} * options_.batch / 8));
    const double start = budget_.seconds();
    do {
      pool_.read_until(std::min(pool_.capacity(), pool_.read() + 8L * threads()));
      at_.reading = budget_.seconds() - start;
    } while (team::first(pool_.size() < pool_.capacity() ? 1 : 0) != 0 &&
             at_.reading < reading_share(model_) / 3 * budget_.total());
  }

  void read_more_examples() {
    const bool due = budget_.timed()
                         ? at_.reading < reading_share(model_) * (budget_.seconds() - at_.start)
                         : at_.step % 16 == 0;
    if (pool_.complete() || !due) return;
    const Stopwatch clock;
    const Index total = pool_.read() + 4L * threads();
    pool_.read_until(pool_.size() < pool_.capacity() ? std::min(total, pool_.capacity()) : total);
    at_.reading += clock.seconds();
  }

  double step(double fraction) {
    const int shards = !unet_ && device_.is_cpu() ? std::min(threads(), options_.batch) : 1;
    const double rate = unet_ ? 1 : std::min({1.0, (at_.step + 1) / 20.0, (1 - fraction) / 0.7});
    const double loss = learner_.step(
        shards,
        [&](int shard) {
          // Each step has its own seed, so a resumed run draws what the killed one would have.
          std::seed_seq seed{options_.seed, at_.step, shard, team::rank()};
          std::mt19937_64 random(seed);
          return pool_.sample(random, (options_.batch + shard) / shards, options_.crop, device_);
        },
        rate);
    if (!std::isfinite(loss))
      throw std::runtime_error(std::format(
          "the loss is not finite at step {}; do the patches hold extreme values?", at_.step));
    ++at_.step;
    return loss;
  }

  bool validation_due(double fraction) const {
    if (fraction - at_.validated >= 1.0 / kValidations) return true;
    const double crops =
        std::max(1.0, square(static_cast<double>(model_.tile_side) / options_.crop));
    const double epoch = crops * static_cast<double>(pool_.capacity()) / options_.batch;
    return unet_ && at_.step - at_.validated_step >= std::max(epoch, 50.0);
  }

  /// The default recipe is scored as its gain is: by the geometric mean over patches.
  double validation_loss() {
    Eigen::ArrayXd losses(validation_.size());
    for_each_thread(losses.size(), [&](Index i) {
      const at::NoGradGuard no_gradients;
      losses[i] =
          nets::losses(*network_, validation_.whole(i, device_), options_.large_scale_weight, false)
              .item<double>();
    });
    return team::first(unet_ ? losses.mean() : std::exp(losses.log().mean()));
  }

  void validate(double fraction, double training_loss) {
    const double loss = validation_loss();
    model_.training["history"].push_back(
        {{"step", at_.step}, {"training", training_loss}, {"validation", loss}});
    at_.validated = fraction;
    at_.validated_step = at_.step;
    if (loss < at_.best) {
      at_.best = loss;
      at_.stale = 0;
      model_.tensors = to_arrays(network_->tensors());
    } else if (unet_) {  // the default's rate falls, and its loss with it
      ++at_.stale;
    }
  }

  void save() {
    at_.seconds = budget_.seconds();
    at_.read = pool_.read();
    if (!checkpoints_.save || team::rank() != 0) return;
    Record record = model_.to_record();
    record.header["position"] = nlohmann::json(at_);
    record.floats.merge(to_arrays(network_->tensors(), "current."));
    record.floats.merge(to_arrays(learner_.state(), "optimiser."));
    checkpoints_.save(record);
  }

  Model model_;  // with the best tensors so far
  bool unet_;
  TrainOptions options_;
  Budget budget_;
  const Checkpoints& checkpoints_;
  at::Device device_;
  std::unique_ptr<nets::Network> network_;
  nets::Learner learner_;
  Index held_out_;
  Pool validation_;
  Variations varied_;
  Pool pool_;
  Position at_;
};

}  // namespace

Model run_training(Model model, const PatchSet& set, const TrainOptions& options,
                   const Budget& budget, const Checkpoints& checkpoints) {
  return Run(std::move(model), set, options, budget, checkpoints).finish();
}

}  // namespace skysift
