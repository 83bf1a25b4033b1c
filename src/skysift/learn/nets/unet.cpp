#include "skysift/learn/nets/network.h"

namespace skysift::nets {
namespace {

class UNet : public Network {
 public:
  UNet(const Shape& shape, uint64_t seed) : Network(seed), depth_(shape.depth) {
    for (int level = 0; level <= depth_; ++level) {
      const int width = shape.width << level;
      add_block(name("down", level), level == 0 ? shape.maps : width / 2, width);
      if (level == depth_) break;
      // A transposed convolution's weights are (in, out, y, x), and it has the bias of its output.
      add_conv(name("rise", level), width, 2 * width, 3);
      add(name("rise", level) + ".bias", at::zeros({width}), true);
      add_block(name("up", level), 2 * width, width);
    }
    add_conv("out", shape.width, 1, 3);
  }

  Tensor terms(const Input& input, const Tensor& /*planes*/, bool training) override {
    Tensor x = pad_to(input.planes, 1 << depth_, 2 << depth_);
    std::vector<Tensor> skips;
    for (int level = 0; level < depth_; ++level) {
      skips.push_back(block(name("down", level), x, training));
      x = at::avg_pool2d(skips.back(), {2, 2});
    }
    x = block(name("down", depth_), x, training);
    for (int level = depth_ - 1; level >= 0; --level) {
      const std::string rise = name("rise", level);
      x = at::conv_transpose2d(x, at(rise + ".weight").to(precision()),
                               at(rise + ".bias").to(precision()), {2, 2}, {1, 1}, {1, 1});
      x = block(name("up", level), at::cat({x, skips[level]}, 1), training);
    }
    return conv("out", x)
        .to(at::kFloat)
        .narrow(2, 0, input.planes.size(2))
        .narrow(3, 0, input.planes.size(3));
  }

 private:
  static std::string name(const std::string& part, int index) {
    return part + std::to_string(index);
  }

  void add_block(const std::string& block, int in, int out) {
    for (int i = 0; i < 2; ++i) {
      const std::string layer = name(block + ".", i);
      add_conv(layer, i == 0 ? in : out, out, 3);
      add(layer + ".scale", at::ones({out}), true);
      add(layer + ".shift", at::zeros({out}), true);
      add(layer + ".mean", at::zeros({out}), false);
      add(layer + ".variance", at::ones({out}), false);
    }
  }

  /// Twice: convolution, ReLU, batch norm.
  Tensor block(const std::string& block, Tensor x, bool training) const {
    for (int i = 0; i < 2; ++i) {
      const std::string layer = name(block + ".", i);
      x = at::batch_norm(conv(layer, x).relu_(), at(layer + ".scale"), at(layer + ".shift"),
                         at(layer + ".mean"), at(layer + ".variance"), training, 0.1, 1e-5, true);
    }
    return x;
  }

  int depth_;
};

}  // namespace

std::unique_ptr<Network> make_unet(const Shape& shape, uint64_t seed) {
  return std::make_unique<UNet>(shape, seed);
}

}  // namespace skysift::nets
