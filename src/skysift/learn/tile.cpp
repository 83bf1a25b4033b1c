#include "skysift/learn/tile.h"

namespace skysift {
namespace {

IlcOptions tile_options(const Model& model) {
  IlcOptions options = model.options;
  options.field = Field::kT;
  options.domain = Domain::kHarmonic;
  options.textbook = false;
  return options;
}

}  // namespace

Channel harmonised(const Channel& channel, const Beam& beam, GridPtr grid) {
  Channel result;
  result.name = channel.name;
  result.bandpass = channel.bandpass;
  result.gain_error = channel.gain_error;
  result.is_template = channel.is_template;
  result.beam = beam;
  result.grid = std::move(grid);
  return result;
}

Tile::Tile(const Sky& sky, const Model& model)
    : Tile(sky, std::move(make_stacks(sky, stack_options(sky, tile_options(model)))[0]), model) {}

Tile::Tile(const Sky& sky, Stack own, const Model& model) : stack(std::move(own)) {
  Sky banded = sky;
  banded.bands = {{}, {}, model.edges, {}};
  plan = make_plan(banded, stack, tile_options(model));
  if (model.hits && sky.hits) hits = sky.hits->pixels;
  if (!model.polarized) return;
  const bool with_t = model.temperature && !sky.channels[0].maps.temperature.empty();
  for (const auto plane : {&Stokes::q, &Stokes::u, &Stokes::temperature}) {
    if (plane == &Stokes::temperature && !with_t) break;
    std::vector<Pixels>& part = stokes.emplace_back();
    for (const Channel& channel : sky.channels) part.push_back(channel.maps.*plane);
  }
}

}  // namespace skysift
