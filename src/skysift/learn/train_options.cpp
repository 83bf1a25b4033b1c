#include "skysift/learn/recipes/recipe.h"
#include "skysift/learn/train.h"

namespace skysift {

Json TrainOptions::to_json() const {
  return {{"recipe", name_of(recipe)},
          {"minutes", minutes},
          {"steps", steps},
          {"seed", seed},
          {"device", device},
          {"precision", precision},
          {"width", width},
          {"depth", depth},
          {"batch", batch},
          {"crop", crop},
          {"checkpoint_seconds", checkpoint_seconds},
          {"large_scale_weight", large_scale_weight}};
}

TrainOptions with_recipe_defaults(TrainOptions options, const Model& model) {
  const Regimen regimen = recipe_of(model).regimen(model);
  for (auto [value, usual] : {std::pair(&options.width, regimen.width),
                              {&options.depth, regimen.depth},
                              {&options.batch, regimen.batch},
                              {&options.crop, regimen.crop}}) {
    if (*value == 0) *value = usual;
  }
  return options;
}

TrainOptions TrainOptions::from_json(const Json& json) {
  Json all = TrainOptions().to_json();
  for (const auto& [key, value] : json.items()) {
    if (!all.contains(key)) refuse("unknown training option '{}'", key);
    all[key] = value;
  }
  const auto number = [&](const char* key, double low, double high) {
    if (!json.contains(key)) return all[key].get<double>();
    const double value = all[key].is_number() ? all[key].get<double>() : std::nan("");
    if (!(value >= low && value <= high))
      refuse("{} must lie between {:g} and {:g}, not {}", key, low, high, all[key].dump());
    return value;
  };
  const auto whole = [&](const char* key, int low, int high) {
    return static_cast<int>(number(key, low, high));
  };
  const std::string precision = all["precision"];
  if (precision != "auto" && precision != "float32" && precision != "bfloat16") {
    refuse("unknown precision '{}'; expected auto, float32 or bfloat16", precision);
  }
  return {parse<Recipe>(all["recipe"].get<std::string>()),
          number("minutes", 0.01, 1e6),
          whole("steps", 0, 2000000000),
          whole("seed", 0, 2147483647),
          all["device"],
          precision,
          whole("width", 2, 256),
          whole("depth", 1, 6),
          whole("batch", 1, 4096),
          whole("crop", 8, 16384),
          number("checkpoint_seconds", 0, 1e9),
          number("large_scale_weight", 0, 1e4)};
}

}  // namespace skysift
