#include "skysift/learn/sky_tiles.h"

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
  return grid->synthesise({stacks[0].modes[channel], stacks[1].modes[channel]}, basis,
                          all_pass(basis.lmax));
}

}  // namespace

SkyTiles::SkyTiles(const Model& model, const Separator& separator, const Sky& patch)
    : model_(model),
      stack_(separator.stack()),
      tiling_(stack_.grid, model.tile_side, model.tile_pixel_arcmin) {
  sky_.beam = separator.sky().beam;
  for (int i = 0; i < stack_.size(); ++i) {
    Channel& channel = sky_.channels.emplace_back(
        harmonised(separator.sky().channels[i], *sky_.beam, tiling_.tile_grid()));
    if (model.polarized && separator.stacks().size() == 1) {
      channel.maps = patch.channels[i].maps;
      if (channel.maps.q.empty()) refuse("the model needs 'q' and 'u' for every channel");
      for (Pixels* plane : {&channel.maps.q, &channel.maps.u}) {
        std::vector<Pixels> whole = {*plane};
        fill(*stack_.grid, whole);
        *plane = whole[0];
      }
    } else if (model.polarized) {
      std::vector<Map> maps = stokes_of(separator.stacks(), i);
      channel.maps = {{}, Pixels(std::move(maps[0])), Pixels(std::move(maps[1]))};
    }
    std::tie(channel.maps.t, channel.to_uk) = stack_.channel_map(i);
  }
}

Tile SkyTiles::tile(Index index) const {
  if (tiling_.trivial()) {
    const bool ready = !stack_.pixels.empty() && !stack_.modes.empty() && stack_.weight.empty();
    return ready ? Tile(sky_, stack_, model_) : Tile(sky_, model_);
  }
  std::vector<MapView> scalars;
  std::vector<MapView> stokes;
  for (const Channel& channel : sky_.channels) {
    scalars.push_back(channel.maps.t.values);
    if (model_.polarized)
      stokes.insert(stokes.end(), {channel.maps.q.values, channel.maps.u.values});
  }
  Sky sky = sky_;
  std::vector<Map> cut = tiling_.cut(index, scalars);
  for (size_t i = 0; i < cut.size(); ++i) sky.channels[i].maps.t = Pixels(std::move(cut[i]));
  if (model_.polarized) cut = tiling_.cut(index, stokes, true);
  for (size_t k = 0; k < stokes.size(); ++k) {
    Stokes& maps = sky.channels[k / 2].maps;
    (k % 2 == 0 ? maps.q : maps.u) = Pixels(std::move(cut[k]));
  }
  return {sky, model_};
}

}  // namespace skysift
