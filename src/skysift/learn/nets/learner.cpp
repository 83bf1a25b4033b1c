#include "skysift/learn/nets/learner.h"

#include <torch/csrc/autograd/autograd.h>

#include <numeric>

namespace skysift::nets {
namespace {

/// Nearly the orthogonal matrix closest to `matrix`, by Newton-Schulz iteration.
Tensor orthogonalised(const Tensor& matrix) {
  const bool tall = matrix.size(0) > matrix.size(1);
  Tensor x = (tall ? matrix.t() : matrix) / (matrix.norm() + 1e-12);
  for (int i = 0; i < 5; ++i) {
    const Tensor gram = x.mm(x.t());
    x = at::addmm(x, at::addmm(gram, gram, gram, -4.775, 2.0315), x, 3.4445);
  }
  return tall ? x.t() : x;
}

}  // namespace

Tensor without_excused(Tensor maps, const Tensor& excused) {
  if (!excused.defined()) return maps;
  for (const Tensor& one : excused.unbind(1))
    maps = maps - one * ((maps * one).sum({1, 2}, true) / (one.square().sum({1, 2}, true) + 1e-20));
  return maps;
}

Tensor losses(Network& network, const Batch& batch, double large_scale_weight, bool training) {
  Tensor error =
      without_excused(network.predict(batch.input, training) - batch.target, batch.excused);
  Tensor loss = error.square().mean({1, 2});
  for (int level = 0; level < 2 && large_scale_weight > 0; ++level) {
    error = at::avg_pool2d(error, {4, 4}, {4, 4}, {0, 0}, /*ceil_mode=*/true);
    loss = loss + large_scale_weight * error.square().mean({1, 2});
  }
  return loss * batch.weight;
}

Learner::Learner(Network& network, LearnerOptions options)
    : network_(&network), options_(std::move(options)), names_(network.trained_names()) {
  for (const std::string& name : names_) {
    parameters_.push_back(network.tensors().at(name));
    state_["momentum." + name] = at::zeros_like(parameters_.back());
    state_["power." + name] = at::zeros_like(parameters_.back());
  }
  state_["steps"] = at::zeros({}, parameters_[0].options().requires_grad(false));
}

double Learner::step(int shards, const std::function<Batch(int)>& batch, double rate_scale) {
  std::vector<std::vector<Tensor>> gradients(shards);
  std::vector<double> loss(shards);
  options_.for_each(shards, [&](int64_t shard) {
    const Tensor mean =
        losses(*network_, batch(static_cast<int>(shard)), options_.large_scale_weight, true)
            .mean() /
        shards;
    gradients[shard] = torch::autograd::grad({mean}, parameters_);
    loss[shard] = mean.item<double>();
  });
  std::vector<Tensor>& total = gradients[0];
  for (int shard = 1; shard < shards; ++shard) at::_foreach_add_(total, gradients[shard]);
  if (options_.average) {
    Tensor flat = at::flatten_dense_tensors(total).cpu();
    options_.average(flat);
    at::_foreach_copy_(total, at::unflatten_dense_tensors(flat.to(total[0].device()), total));
  }
  if (options_.orthogonal) {  // one bright source must not throw the small network off
    const auto norm = at::stack(at::_foreach_norm(total)).norm().item<double>();
    if (norm > 1) at::_foreach_mul_(total, 1 / norm);
  }
  state_.at("steps").add_(1);
  options_.for_each(std::ssize(total), [&](int64_t i) { update(i, total[i], rate_scale); });
  return std::reduce(loss.begin(), loss.end());
}

void Learner::update(size_t index, const Tensor& gradient, double rate_scale) {
  const at::NoGradGuard no_gradients;
  const std::string& name = names_[index];
  const Tensor& parameter = parameters_[index];
  const Tensor& momentum = state_.at("momentum." + name);
  if (!options_.orthogonal || parameter.dim() == 1 || name.starts_with("out")) {
    // The fused kernel walks through memory, so all its tensors must be laid out alike.
    const Tensor alike = gradient.strides() == parameter.strides()
                             ? gradient
                             : at::empty_like(parameter).copy_(gradient);
    at::_fused_adam_({parameter}, {alike}, {momentum}, {state_.at("power." + name)}, {},
                     {state_.at("steps")}, options_.adam_rate * rate_scale, 0.9,
                     options_.orthogonal ? 0.99 : 0.999, 0, 1e-8, false, false);
    return;
  }
  momentum.lerp_(gradient, 0.1);
  const Tensor direction =
      orthogonalised(gradient.lerp(momentum, 0.9).reshape({parameter.size(0), -1}));
  const double rate = options_.orthogonal_rate * rate_scale;
  parameter.mul_(1 - rate * options_.weight_decay)
      .add_(direction.reshape(parameter.sizes()), -rate);
}

}  // namespace skysift::nets
