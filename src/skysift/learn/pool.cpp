#include "skysift/learn/pool.h"

#include "skysift/core/memory.h"
#include "skysift/core/parallel.h"
#include "skysift/learn/recipes/recipe.h"
#include "skysift/learn/tensors.h"
#include "skysift/learn/variations.h"

namespace skysift {
namespace {

constexpr double kPoolBytes = 2e9;

nets::Batch on_device(const nets::Batch& batch, at::Device device) {
  return {{batch.input.planes.to(device, at::kFloat, false, false, at::MemoryFormat::ChannelsLast),
           batch.input.context.to(device)},
          batch.target.to(device),
          batch.weight.to(device),
          batch.excused.defined() ? batch.excused.to(device) : at::Tensor()};
}

/// The weight that makes an example count as much as any other.
at::Tensor relative_weight(const at::Tensor& target, const at::Tensor& excused) {
  return 1 / nets::without_excused(target, excused).square().mean().view(1).clamp_min(1e-20);
}

/// Polarized examples share their weights and whitening, so their sum is an example too.
nets::Batch layered(const nets::Batch& front, const nets::Batch& back, double angle,
                    const nets::Shape& shape) {
  const auto mix = [&](const at::Tensor& a, const at::Tensor& b) {
    return (a.to(at::kFloat) * std::cos(angle)).add_(b, std::sin(angle));
  };
  const at::Tensor target = mix(front.target, back.target);
  const at::Tensor planes = mix(front.input.planes, back.input.planes);
  if (shape.noise) planes.select(1, -1).copy_(front.input.planes.select(1, -1));  // the larger
  const at::Tensor excused = at::cat({front.excused, back.excused * std::sin(angle)}, 1);
  return {{planes, front.input.context}, target, relative_weight(target, excused), excused};
}

/// Hides T and the noise from some examples, so that the network also serves skies without them.
void hide_optional(const at::Tensor& planes, const nets::Shape& shape, std::mt19937_64& random) {
  std::bernoulli_distribution hidden(0.25);
  for (int64_t i = 0; i < planes.size(0); ++i) {
    if (shape.temperature && hidden(random))
      planes[i].narrow(0, 3L * shape.part(), shape.part()).zero_();
    if (shape.noise && hidden(random)) planes[i][-1].zero_();
  }
}

}  // namespace

Pool::Pool(const Model& model, const PatchSet& set, Index first, Index size, Index stride)
    : model_(model), set_(set), first_(first), available_(size), stride_(stride) {
  const nets::Batch example = make(first);
  const auto bytes = static_cast<double>(example.input.planes.nbytes() + example.target.nbytes());
  capacity_ = std::clamp<Index>(
      static_cast<Index>(std::min(kPoolBytes, memory_limit() / 4) / bytes), 1, size);
}

nets::Batch Pool::make(Index patch) const {
  const Example example = within(std::format("patch {}", patch),
                                 [&] { return make_example(model_, set_.patch(patch)); });
  const nets::Input input = to_input(example.input);
  const auto image = [&](const Map& map) {
    return at::tensor(map).view({1, example.input.rows(), example.input.columns()});
  };
  const at::Tensor target = image(example.residual);
  const at::Tensor excused = model_.polarized ? image(example.hidden).unsqueeze(1) : at::Tensor();
  const bool relative = recipe_of(model_).regimen(model_).relative_loss;
  return {{input.planes.clamp(-6e4, 6e4).to(at::kHalf), input.context},
          target,
          relative ? relative_weight(target, excused) : at::ones(1),
          excused};
}

void Pool::read_until(Index total) {
  constexpr Index kRound = 32;  // between chances to be interrupted
  held_.resize(std::min(total, capacity_));
  for (Index start = std::max(read_, total - capacity_); start < total; start += kRound) {
    parallel_for(std::min(kRound, total - start), [&](Index k) {
      held_[(start + k) % capacity_] = make(first_ + (start + k) % available_ * stride_);
    });
  }
  read_ = total;
}

nets::Batch Pool::sample(std::mt19937_64& random, int examples, int crop, at::Device device) const {
  const nets::Shape shape = shape_of(model_);
  std::array<std::vector<at::Tensor>, 5> parts;
  for (int i = 0; i < examples; ++i) {
    nets::Batch one = held_[random() % held_.size()];
    if (model_.polarized) {
      const double angle = draw_layer_angle(random);
      one = layered(one, held_[random() % held_.size()], angle, shape);
    }
    for (const int axis : {-2, -1}) {
      const int64_t length = std::min<int64_t>(crop, one.target.size(axis));
      const auto start = static_cast<int64_t>(random() % (one.target.size(axis) - length + 1));
      one.input.planes = one.input.planes.narrow(axis, start, length);
      one.target = one.target.narrow(axis, start, length);
      if (model_.polarized) one.excused = one.excused.narrow(axis, start, length);
    }
    if (model_.polarized) parts[4].push_back(one.excused);
    parts[0].push_back(one.input.planes.permute({0, 2, 3, 1}).to(at::kFloat));
    parts[1].push_back(one.input.context);
    parts[2].push_back(one.target);
    parts[3].push_back(one.weight);
  }
  const int symmetry = static_cast<int>(random() % 8);
  const at::Tensor planes = at::cat(parts[0]).permute({0, 3, 1, 2});
  hide_optional(planes, shape, random);
  return on_device(
      {{nets::transform_planes(planes, symmetry, shape), at::cat(parts[1])},
       nets::transform_field(at::cat(parts[2]), symmetry, shape),
       at::cat(parts[3]),
       model_.polarized ? nets::transform_field(at::cat(parts[4]), symmetry, shape) : at::Tensor()},
      device);
}

nets::Batch Pool::whole(Index index, at::Device device) const {
  return on_device(held_[index], device);
}

}  // namespace skysift
