#include "skysift/ilc/splits.h"

#include "skysift/ilc/residual.h"
#include "skysift/ilc/variance.h"

namespace skysift {
namespace {

int common_splits(const Sky& sky) {
  std::vector<int> counts;
  for (const Channel& channel : sky.channels) {
    if (!channel.is_template) counts.push_back(count(channel.splits));
  }
  if (counts.empty()) return 0;
  const auto [least, most] = std::ranges::minmax(counts);
  return least == most && least > 1 ? least : 0;
}

/// A split less the whole map. It is 0 where the split has no data, or was filled with zeros.
Map less_whole(MapView split, MapView whole) {
  Map result(whole.size());
  const bool given = split.size() == whole.size();
  for (size_t i = 0; i < whole.size(); ++i) {
    const bool lacks = !given || std::isnan(split[i]) ||
                       (split[i] == 0 && ((i > 0 && split[i - 1] == 0) ||
                                          (i + 1 < whole.size() && split[i + 1] == 0)));
    result[i] = (lacks ? whole[i] : split[i]) - whole[i];
  }
  return result;
}

/// Whether differences from the whole map cancel, but for rounding.
bool cancel(const std::vector<Map>& differences) {
  const auto power = [](MapView map) {
    return array(map).isNaN().select(0, array(map)).cast<double>().square().sum();
  };
  return power(weighted_sum(views(differences), Vector::Ones(count(differences)))) <=
         1e-7 * power(differences[0]);
}

Map laid_on(const Sky& sky, const std::optional<Layer>& layer, float outside) {
  return layer ? place(*layer, *sky.finest().grid, output_frame(sky), outside, true) : Map();
}

}  // namespace

Map mask_of(const Estimate& estimate, const Sky& sky) {
  if (!sky.mask && !sky.inpaint && !has_holes(estimate.maps[0])) return {};
  Map mask = laid_on(sky, sky.mask, 0);
  mask.resize(estimate.grid->size(), 1);
  array(mask) = array(estimate.maps[0]).isNaN().select(0, array(mask).max(0).min(1));
  if (const Map kept = laid_on(sky, sky.inpaint, 1); !kept.empty())
    array(mask) = (array(kept) < 0.5F).select(0, array(mask));
  return (array(mask) == 1).all() ? Map() : mask;
}

Vector noise_weights(int count) {
  Vector weights = Vector::Ones(count);
  for (int k = 1; k < count; k += 2) weights[k] = -1;
  return (weights.array() - weights.mean()).matrix().normalized() / std::sqrt(count);
}

Sky from_splits(Sky sky, Field field, bool noise) {
  parallel_for(count(sky.channels), [&](Index i) {
    Channel& channel = sky.channels[i];
    const int n = count(channel.splits);
    const Vector weights = noise && n > 0 ? noise_weights(n) : Vector::Constant(n, 1.0 / n);
    for (const auto plane : members(field)) {
      const MapView whole = (channel.maps.*plane).values;
      Map sum(whole.size());
      array(sum) = array(whole) * (noise ? 0.0F : 1.0F);
      for (int k = 0; k < n; ++k) {
        array(sum) += static_cast<float>(weights[k]) *
                      array(MapView(less_whole((channel.splits[k].*plane).values, whole)));
      }
      channel.maps.*plane = Pixels(std::move(sum));
    }
    channel.splits.clear();
  });
  return sky;
}

Splits::Splits(const Sky& sky, Field field, Method method)
    : method_(method), count_(common_splits(sky)) {
  if (count_ == 0) return;
  Sky bare = sky;
  for (Channel& channel : bare.channels) {
    channel.maps = {};
    channel.splits.clear();
  }
  skies_.assign(count_, bare);
  const auto planes = field == Field::kT ? std::vector{&Stokes::t}
                                         : std::vector{&Stokes::t, &Stokes::q, &Stokes::u};
  std::vector<char> cancels(sky.channels.size(), 1);
  parallel_for(count(sky.channels), [&](Index i) {
    const Channel& channel = sky.channels[i];
    const bool split = count(channel.splits) == count_;
    for (const auto plane : planes) {
      const MapView whole = (channel.maps.*plane).values;
      if (whole.empty()) continue;
      std::vector<Map> maps;
      for (int k = 0; k < count_; ++k)
        maps.push_back(less_whole(split ? (channel.splits[k].*plane).values : MapView(), whole));
      if (!cancel(maps)) cancels[i] = 0;
      for (int k = 0; k < count_; ++k) {
        if (method == Method::kNonlinear) array(maps[k]) += array(whole);
        skies_[k].channels[i].maps.*plane = Pixels(std::move(maps[k]));
      }
    }
  });
  if (method == Method::kLinear && std::ranges::min(cancels) == 1) skies_.pop_back();
}

void Splits::visit(const std::function<void(Sky)>& work) {
  for (int k = 0; k < count(skies_); ++k)
    within(std::format("split {}", k), [&] { work(std::move(skies_[k])); });
}

Estimate Splits::add_to(Applied whole, const std::function<Applied(Sky)>& apply) {
  std::vector<Applied> parts;
  visit([&](Sky sky) { parts.push_back(apply(std::move(sky))); });
  return add_to(std::move(whole), std::move(parts));
}

Estimate Splits::add_to(Applied whole, std::vector<Applied> parts) const {
  Estimate& estimate = whole.estimate;
  if (empty()) return std::move(estimate);
  const int planes = count(estimate.maps);
  std::vector<std::vector<Map>>& splits = estimate.splits;
  std::vector<Stack> stacks;
  for (Applied& one : parts) {
    if (method_ == Method::kNonlinear) {
      for (int p = 0; p < planes; ++p) array(one.estimate.maps[p]) -= array(estimate.maps[p]);
      for (int i = 0; one.stack && i < one.stack->size(); ++i)
        array(one.stack->modes[i]) -= array(whole.stack->modes[i]);
    }
    splits.push_back(std::move(one.estimate.maps));
    if (one.stack) stacks.push_back(std::move(*one.stack));
  }
  splits.resize(count_, std::vector<Map>(planes));
  for (int p = 0; p < planes; ++p) {
    std::vector<MapView> differences;
    for (int k = 0; k < count(skies_); ++k) differences.emplace_back(splits[k][p]);
    if (count(skies_) < count_) {
      splits.back()[p] = weighted_sum(differences, -Vector::Ones(count_ - 1));
      differences.emplace_back(splits.back()[p]);
    }
    estimate.noise.push_back(weighted_sum(differences, noise_weights(count_)));
    estimate.variance.push_back(variance_of(differences, whole));
    for (std::vector<Map>& split : splits) array(split[p]) += array(estimate.maps[p]);
  }
  if (whole.stack) add_residuals(estimate, *whole.stack, stacks, whole.bandpasses, whole.e_modes);
  return std::move(estimate);
}

Applied Splits::applied(Estimate estimate, const PreparedSky& prepared) const {
  const Sky& sky = prepared.sky();
  const Plan& plan = prepared.plan();
  Applied result{std::move(estimate), {}, {}, {}, plan.bandpasses};
  result.estimate.has_pixel_window = sky.finest().has_pixel_window;
  result.estimate.mask = mask_of(result.estimate, sky);
  if (empty()) return result;
  result.unpainted = laid_on(sky, sky.inpaint, 1);
  result.hits = laid_on(sky, sky.hits, 0);
  const Field field = plan.options.field;
  if ((field == Field::kE || field == Field::kB) && plan.options.target.name() == "cmb") {
    result.stack = prepared.stack();
    result.stack->keep(plan.channels);
    if (field == Field::kB) result.e_modes = prepared.stacks()[0].modes;
  }
  return result;
}

}  // namespace skysift
