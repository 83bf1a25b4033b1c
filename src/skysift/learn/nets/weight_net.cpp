#include <numeric>

#include "skysift/learn/nets/network.h"
#include "skysift/physics/polarization.h"

namespace skysift::nets {
namespace {

constexpr int kBands = 3;
constexpr int kContextWidth = 64;

/// Spectra vary smoothly in polarization, so its weights are found on pixels this much larger.
constexpr int kStokesStride = 4;

/// Linear near zero, and a square root for bright sources.
Tensor squash(const Tensor& x) { return (x * x).add_(1).sqrt_().rsqrt_().mul_(x); }

/// The E or B modes of Q and U, which are taken to be zero beyond the image.
Tensor scalar_part(const Tensor& q, const Tensor& u, int spin) {
  const std::array<int64_t, 2> size = {q.size(-2) * 3 / 2, q.size(-1) * 3 / 2};
  const auto turn = WaveTurn<Tensor>::of_wave(at::fft_fftfreq(size[0], 1, q.options()).unsqueeze(1),
                                              at::fft_rfftfreq(size[1], 1, q.options()));
  const auto waves = [&](const Tensor& map) {
    return at::fft_rfft2(map - map.mean({-2, -1}, true), size);
  };
  const Tensor turned = spin == 1 ? turn.e(waves(q), waves(u)) : turn.b(waves(q), waves(u));
  return at::fft_irfft2(turned, size).narrow(-2, 0, q.size(-2)).narrow(-1, 0, q.size(-1));
}

/// Joins images along their channels, which stay the fastest axis.
Tensor channels_last(std::vector<Tensor> parts) {
  for (Tensor& part : parts) part = part.permute({0, 2, 3, 1}).contiguous();
  return at::cat(parts, 3).permute({0, 3, 1, 2});
}

/// `fresh + other`, in place unless `fresh` is needed for its gradient.
Tensor added(const Tensor& fresh, const Tensor& other) {
  return fresh.requires_grad() ? fresh + other : fresh.add_(other);
}

class WeightNet : public Network {
 public:
  WeightNet(const Shape& shape, uint64_t seed)
      : Network(seed), shape_(shape), scalars_(shape.part()) {
    const int pairs = shape.maps * (shape.maps + 1) / 2;
    widths_ = {shape.width};
    for (int level = 1; level <= shape.depth; ++level)
      widths_.push_back(level == 1 ? shape.width * 4 / 3 : shape.width * 2);
    const int features = scalars_ + (polarized() ? kBands : 1) * pairs;
    add_conv("in", features * (shape.temperature ? 2 : 1) + (shape.noise ? 2 : 0), shape.width, 3);
    films_ = {shape.width, shape.width, shape.width, shape.width};
    for (int level = 1; level <= shape.depth; ++level) {
      add_conv(name("down", level), widths_[level - 1], widths_[level], 3);
      add_conv(name("mix", level), widths_[level], widths_[level], 1);
      add_conv(name("up", level), widths_[level], widths_[level - 1], 1);
      films_.push_back(widths_[level]);
    }
    add_conv("pixel1", shape.width, shape.width, 1);
    add_conv("pixel2", shape.width, shape.width, 1);
    add_conv("out", shape.width, scalars_ + (polarized() ? shape.maps : 1), 1, 0.05);
    if (polarized()) return;
    add_linear("context1", shape.context, kContextWidth);
    add_linear("context2", kContextWidth, kContextWidth);
    add_linear("out_film", kContextWidth, std::reduce(films_.begin(), films_.end()), 0.1);
  }

  Tensor terms(const Input& input, const Tensor& planes, bool /*training*/) override {
    const int64_t rows = planes.size(2);
    const int64_t columns = planes.size(3);
    if (!polarized()) {
      // The last output is a plain amount rather than a weight. Its multiplier is nearly 1, but is
      // linear in `planes` as the others are.
      const Tensor seen = part(input.planes, 0);
      const Tensor maps = part(planes, 0);
      const Tensor power = (seen * seen).sum(1, true);
      const Tensor along =
          (planes.is_same(input.planes) ? power : (seen * maps).sum(1, true)) / (power + 1);
      const Tensor found = weights(scalar_features(input.planes), input.context);
      return found.narrow(2, 0, rows).narrow(3, 0, columns) * channels_last({maps, along});
    }
    Tensor found = weights(stokes_features(pad_to(input.planes, kStokesStride)), {}) * 0.3;
    found = at::upsample_bilinear2d(
        found, {found.size(2) * kStokesStride, found.size(3) * kStokesStride}, false);
    found = found.narrow(2, 0, rows).narrow(3, 0, columns);
    // Constant weights act exactly through the scalar maps. Only what varies goes through Q and U,
    // whose E and B are ambiguous at the tile's edges.
    Tensor varying = found.narrow(1, scalars_, shape_.maps);
    varying = varying - varying.mean({2, 3}, true);
    const auto weighted = [&](int index) {
      return (varying * band(part(planes, index), kBands - 1)).sum(1, true);
    };
    return at::cat(
        {part(found, 0) * part(planes, 0), scalar_part(weighted(1), weighted(2), shape_.spin)}, 1);
  }

 private:
  static std::string name(const std::string& part, int level) {
    return part + std::to_string(level);
  }
  bool polarized() const { return shape_.spin != 0; }

  /// The product of each pair of channels, once.
  static Tensor pair_products(const Tensor& maps) {
    std::vector<Tensor> products;
    for (int64_t i = 0; i < maps.size(1); ++i)
      products.push_back(maps.narrow(1, i, 1) * maps.narrow(1, 0, i + 1));
    return at::cat(products, 1);
  }

  /// The scalar maps (0), Q (1), U (2) or T (3), and one band of them.
  Tensor part(const Tensor& planes, int64_t index) const {
    return planes.narrow(1, index * scalars_, scalars_);
  }
  Tensor band(const Tensor& maps, int64_t index) const {
    return maps.narrow(1, index * shape_.maps, shape_.maps);
  }

  /// Whether the noise is known, and its logarithm.
  static Tensor noise_features(const Tensor& planes) {
    const Tensor variance = planes.narrow(1, planes.size(1) - 1, 1);
    const Tensor known = variance.sign();
    return at::cat({known, (variance + (1 - known)).log()}, 1);
  }

  Tensor scalar_features(const Tensor& planes) const {
    const Tensor maps = squash(part(planes, 0));
    std::vector<Tensor> features = {maps, squash(pair_products(band(maps, 0).contiguous()))};
    if (shape_.noise) features.push_back(noise_features(planes));
    return channels_last(std::move(features));
  }

  /// Local correlations and log powers, which do not depend on the angle of polarization.
  Tensor stokes_features(const Tensor& planes) const {
    const auto pooled = [](const Tensor& x) {
      return at::avg_pool2d(x, {kStokesStride, kStokesStride});
    };
    std::vector<Tensor> features;
    const auto describe = [&](const std::vector<Tensor>& parts) {
      for (int index = 0; index < kBands; ++index) {
        Tensor power = at::zeros({}, planes.options());
        Tensor products = power;
        for (const Tensor& maps : parts) {
          power = power + band(maps, index).square();
          products = products + pair_products(band(maps, index));
        }
        const Tensor rms = (pooled(power) + 0.01).sqrt();
        features.insert(features.end(), {pooled(products) / pair_products(rms), rms.log()});
      }
    };
    describe({part(planes, 1).contiguous(), part(planes, 2).contiguous()});
    if (shape_.temperature) describe({part(planes, 3).contiguous()});
    if (shape_.noise) features.push_back(pooled(noise_features(planes)));
    return at::cat(features, 1);
  }

  /// A light U-Net, whose layers the tile's context scales and shifts.
  Tensor weights(const Tensor& features, const Tensor& context) const {
    std::vector<Tensor> film;
    if (context.defined()) {
      const Tensor hidden = at::silu(linear("context2", at::silu(linear("context1", context))));
      film = linear("out_film", hidden)
                 .to(precision())
                 .unsqueeze(2)
                 .unsqueeze(3)
                 .split_with_sizes(films_, 1);
    }
    const auto modulated = [&](const Tensor& x, int first) {
      return film.empty() ? x : at::addcmul(film[first], x, film[first + 1] + 1);
    };
    std::vector<Tensor> levels = {
        modulated(conv("in", pad_to(features, 1 << shape_.depth)), 0).relu_()};
    for (int level = 1; level <= shape_.depth; ++level) {
      const Tensor x = conv(name("down", level), at::avg_pool2d(levels.back(), {2, 2}));
      levels.push_back((film.empty() ? x : x + film[3 + level]).relu_());
    }
    Tensor x = levels.back();
    for (int level = shape_.depth; level >= 1; --level) {
      const Tensor& finer = levels[level - 1];
      x = conv(name("up", level), x + conv(name("mix", level), x).relu_());
      x = at::upsample_nearest2d(x, {finer.size(2), finer.size(3)}).add_(finer);
    }
    x = added(modulated(conv("pixel1", x), 2).relu_(), x);
    return conv("out", added(conv("pixel2", x).relu_(), x)).to(at::kFloat);
  }

  Shape shape_;
  int scalars_;
  std::vector<int64_t> widths_;
  std::vector<int64_t> films_;
};

}  // namespace

std::unique_ptr<Network> make_weight_net(const Shape& shape, uint64_t seed) {
  return std::make_unique<WeightNet>(shape, seed);
}

}  // namespace skysift::nets
