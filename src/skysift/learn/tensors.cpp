#include "skysift/learn/tensors.h"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>

#include "skysift/core/parallel.h"
#include "skysift/core/team.h"
#include "skysift/learn/predictor.h"
#include "skysift/learn/recipes/recipe.h"

namespace skysift {

at::Device choose_device(const std::string& name) {
  if (name != "auto" && name != "cpu" && name != "cuda")
    refuse("unknown device '{}'; expected auto, cpu or cuda", name);
  at::set_num_threads(threads());
  const bool cuda = name != "cpu" && at::hasCUDA();
  if (name == "cuda" && !cuda)
    refuse("--device cuda: there is no GPU, or this LibTorch was built without CUDA");
  if (!cuda) return at::kCPU;
  return {at::kCUDA, static_cast<at::DeviceIndex>(team::rank() % at::getNumGPUs())};
}

void keep_to_this_thread() {
  if (!at::in_parallel_region()) return;
  at::get_num_threads();  // a thread's first call sets its count, which must not come after ours
  set_threads(1);
}

nets::Shape shape_of(const Model& model) {
  const int spin = !model.polarized ? 0 : model.options.field == Field::kE ? 1 : 2;
  return {static_cast<int>(model.whitening.rows()),
          static_cast<int>(model.context.rows()),
          model.width,
          model.depth,
          spin,
          model.temperature,
          model.hits};
}

std::unique_ptr<nets::Network> make_network(const Model& model, at::Device device, uint64_t seed) {
  auto network = (recipe_of(model).regimen(model).unet ? nets::make_unet : nets::make_weight_net)(
      shape_of(model), seed);
  if (!model.tensors.empty()) load_arrays(network->tensors(), model.tensors);
  network->to(device);
  return network;
}

nets::Input to_input(const NetworkInput& features) {
  const Index channels = count(features.planes());
  const at::Tensor planes = at::empty({1, features.rows(), features.columns(), channels});
  auto* out = planes.data_ptr<float>();
  for (Index k = 0; k < channels; ++k) {
    const Map& plane = features.planes()[k];
    for (Index i = 0; i < std::ssize(plane); ++i) out[i * channels + k] = plane[i];
  }
  return {planes.permute({0, 3, 1, 2}), at::tensor(features.context()).unsqueeze(0)};
}

Map to_map(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.detach().to(at::kCPU, at::kFloat).contiguous();
  return {plain.data_ptr<float>(), plain.data_ptr<float>() + plain.numel()};
}

std::map<std::string, Array<float>> to_arrays(const std::map<std::string, at::Tensor>& tensors,
                                              const std::string& prefix) {
  std::map<std::string, Array<float>> arrays;
  for (const auto& [name, tensor] : tensors)
    arrays[prefix + name] = {{tensor.sizes().begin(), tensor.sizes().end()}, to_map(tensor)};
  return arrays;
}

void load_arrays(std::map<std::string, at::Tensor>& tensors,
                 const std::map<std::string, Array<float>>& arrays, const std::string& prefix) {
  const at::NoGradGuard no_gradients;
  for (auto& [name, tensor] : tensors) {
    const auto found = arrays.find(prefix + name);
    if (found == arrays.end() ||
        !std::ranges::equal(found->second.shape, tensor.sizes(),
                            [](size_t a, int64_t b) { return std::cmp_equal(a, b); })) {
      refuse("the network's tensor '{}' is missing or has the wrong shape", name);
    }
    tensor.copy_(at::tensor(found->second.values).view(tensor.sizes()));
  }
}

struct Predictor::State {
  at::Device device;
  nets::Shape shape;
  std::unique_ptr<nets::Network> network;
};

Predictor::Predictor(const Model& model, const std::string& device) {
  const at::Device chosen = choose_device(device);
  state_ = std::make_shared<State>(chosen, shape_of(model), make_network(model, chosen));
}

Prediction Predictor::operator()(const NetworkInput& features,
                                 const NetworkInput* applied_to) const {
  keep_to_this_thread();
  const at::NoGradGuard no_gradients;
  const nets::Shape& shape = state_->shape;
  const nets::Input input = to_input(features);
  const at::Tensor planes = input.planes.to(state_->device);
  const at::Tensor other =
      applied_to == nullptr ? planes : to_input(*applied_to).planes.to(state_->device);
  // The polarized network is cheap, so it can afford to be made exactly symmetric.
  const int symmetries = shape.spin == 0 ? 1 : 8;
  at::Tensor terms;
  for (int symmetry = 0; symmetry < symmetries; ++symmetry) {
    const at::Tensor turned = nets::transform_planes(planes, symmetry, shape);
    const at::Tensor found = state_->network->terms(
        {turned, input.context.to(state_->device)},
        applied_to == nullptr ? turned : nets::transform_planes(other, symmetry, shape), false);
    const at::Tensor back = nets::transform_field(found, symmetry, shape, true);
    terms = symmetry == 0 ? back : terms + back;
  }
  if (symmetries > 1) terms /= symmetries;
  const at::Tensor plain = terms[0].permute({1, 2, 0}).cpu().contiguous();
  const auto pixels =
      Eigen::MatrixXf::Map(plain.data_ptr<float>(), plain.size(2), plain.size(0) * plain.size(1));
  Map sum(pixels.cols());
  array(sum) = pixels.colwise().sum();
  const Eigen::VectorXf products = pixels * array(sum).matrix();
  return {std::move(sum), products.cast<double>()};
}

}  // namespace skysift
