#pragma once

#include "skysift/learn/nets/network.h"
#include "skysift/learn/recipes/features.h"

// Between skysift's nouns and LibTorch's.
namespace skysift {

/// "cpu", "cuda", or "auto" for CUDA where LibTorch has it and a GPU is there.
/// Also hands LibTorch the number of threads.
at::Device choose_device(const std::string& name);

/// Call before using LibTorch inside parallel_for. Otherwise oneDNN plans a layer for all the
/// threads, gets one, and waits for the others for ever.
void keep_to_this_thread();

nets::Shape shape_of(const Model& model);

/// A model's network, with its tensors if it has any yet.
std::unique_ptr<nets::Network> make_network(const Model& model, at::Device device,
                                            uint64_t seed = 0);

/// A batch of one, on the CPU.
nets::Input to_input(const NetworkInput& features);

Map to_map(const at::Tensor& tensor);

std::map<std::string, Array<float>> to_arrays(const std::map<std::string, at::Tensor>& tensors,
                                              const std::string& prefix = "");

/// Copies arrays into tensors of the same names and shapes.
void load_arrays(std::map<std::string, at::Tensor>& tensors,
                 const std::map<std::string, Array<float>>& arrays, const std::string& prefix = "");

}  // namespace skysift
