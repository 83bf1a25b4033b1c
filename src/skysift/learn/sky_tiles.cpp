#include "skysift/learn/sky_tiles.h"

#include "skysift/grid/binning.h"
#include "skysift/learn/reach.h"
#include "skysift/sky/inpaint.h"

namespace skysift {
namespace {

/// A channel's Q and U at the common beam; on a plane, about the array's axes, as tiles have them.
std::vector<Map> stokes_of(const std::vector<Stack>& stacks, int channel) {
  const Basis& basis = *stacks[0].basis;
  GridPtr grid = stacks[0].grid;
  if (!grid->curved()) {
    grid = std::make_shared<FlatGrid>(basis.rows, basis.columns, grid->row_spacing(),
                                      grid->rings()[0].dx);
  }
  return grid->synthesise(Spin::kTwo, {stacks[0].modes[channel], stacks[1].modes[channel]}, basis,
                          all_pass(basis.lmax));
}

Pixels without_holes(const Grid& grid, const Pixels& plane) {
  std::vector<Pixels> whole = {plane};
  if (!plane.empty()) fill(grid, whole);
  return whole[0];
}

/// Gives each channel of `tiles` the T of `sky`, at the common beam, in uK_CMB and on `grid`.
void add_temperature(Sky& tiles, const Sky& sky, const Spectrum& target, const Grid& grid) {
  sky.check(Field::kT);
  const Stack stack =
      std::move(make_stacks(sky, {Field::kT, sky.response(target), 100, false, false})[0]);
  const auto maps = stack.channel_maps();
  for (int i = 0; i < stack.size(); ++i) {
    const auto& [pixels, to_uk] = maps[i];
    Map map = regrid_nearest(*stack.grid, pixels.values, grid, 0);
    array(map) *= static_cast<float>(to_uk);
    tiles.channels[i].maps.temperature = Pixels(std::move(map));
  }
}

}  // namespace

Sky maps_beside(Sky sky, const Model& model, bool patch) {
  if (patch) return model.polarized ? sky : Sky();
  for (Channel& channel : sky.channels) {
    if (!model.temperature || channel.maps.t.empty()) return {};
    channel.maps = {channel.maps.t, {}, {}};
    channel.splits.clear();
  }
  return sky;
}

SkyTiles::SkyTiles(const Model& model, const PreparedSky& prepared, const Sky& rest)
    : model_(model),
      stack_(prepared.stack()),
      tiling_(stack_.grid, model.tile_side, model.tile_pixel_arcmin) {
  const Sky& sky = prepared.sky();
  const Grid& grid = *stack_.grid;
  const bool patch = prepared.stacks().size() == 1;
  sky_.beam = sky.beam;
  std::vector<Stack> faded;
  for (int field = 0; field < count(prepared.stacks()) && model.faded; ++field) {
    if (auto one = within_reach(prepared.stacks()[field], model.reach))
      faded.push_back(std::move(*one));
  }
  const std::vector<Stack>& stacks = faded.empty() ? prepared.stacks() : faded;
  const auto scalars = stacks[prepared.wanted()].channel_maps();
  for (int i = 0; i < count(sky.channels); ++i) {
    Channel& channel =
        sky_.channels.emplace_back(harmonised(sky.channels[i], *sky.beam, tiling_.tile_grid()));
    if (model.polarized && patch) {
      const Stokes& maps = rest.channels[i].maps;
      if (maps.q.empty()) refuse("the model needs 'q' and 'u' for every channel");
      channel.maps = {{}, without_holes(grid, maps.q), without_holes(grid, maps.u)};
      if (model.temperature) channel.maps.temperature = without_holes(grid, maps.temperature);
    } else if (model.polarized) {
      std::vector<Map> maps = stokes_of(stacks, i);
      channel.maps = {{}, Pixels(std::move(maps[0])), Pixels(std::move(maps[1]))};
    }
    std::tie(channel.maps.t, channel.to_uk) = scalars[i];
  }
  if (!patch && !rest.channels.empty()) add_temperature(sky_, rest, model.options.target, grid);
  if (model.hits && sky.hits) {
    sky_.hits = Layer{tiling_.tile_grid(), Frame::kUnknown,
                      Pixels(place(*sky.hits, grid, output_frame(sky), 0, true))};
  }
}

bool SkyTiles::inside(Index index) const {
  const Map& weight = stack_.weight.empty() ? stack_.observed : stack_.weight;
  return weight.empty() || weight[stack_.grid->nearest(tiling_.centre(index))] > 0.5F;
}

Tile SkyTiles::tile(Index index) const {
  if (tiling_.trivial()) {
    const bool ready = !stack_.pixels.empty() && !stack_.modes.empty() && stack_.weight.empty();
    if (!ready) return {sky_, model_};
    Stack own = stack_;
    own.keep(count(sky_.channels));
    return {sky_, std::move(own), model_};
  }
  Sky sky = sky_;
  std::vector<Pixels*> scalars;
  std::vector<Pixels*> stokes;
  for (Channel& channel : sky.channels) {
    Stokes& maps = channel.maps;
    scalars.push_back(&maps.t);
    if (!maps.temperature.empty()) scalars.push_back(&maps.temperature);
    if (model_.polarized) stokes.insert(stokes.end(), {&maps.q, &maps.u});
  }
  if (sky.hits) scalars.push_back(&sky.hits->pixels);
  const auto cut = [&](const std::vector<Pixels*>& planes, bool turned) {
    std::vector<MapView> whole;
    for (const Pixels* plane : planes) whole.push_back(plane->values);
    std::vector<Map> pieces = tiling_.cut(index, whole, turned);
    for (size_t i = 0; i < planes.size(); ++i) *planes[i] = Pixels(std::move(pieces[i]));
  };
  cut(scalars, false);
  if (model_.polarized) cut(stokes, true);
  return {sky, model_};
}

}  // namespace skysift
