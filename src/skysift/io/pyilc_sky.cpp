#include <healpix_cxx/healpix_base.h>

#include "skysift/grid/frames.h"
#include "skysift/grid/sphere.h"
#include "skysift/io/fits_map.h"
#include "skysift/io/layer_file.h"
#include "skysift/io/pyilc_file.h"
#include "skysift/physics/units.h"
#include "skysift/sky/gather.h"
#include "skysift/sky/strip.h"

namespace skysift {
namespace {

/// Changes a channel's map and its splits.
template <class Change>
void change_maps(Channel& channel, Change change) {
  const auto apply = [&](Stokes& maps) {
    Map map(maps.t.values.begin(), maps.t.values.end());
    change(map);
    maps.t = Pixels(std::move(map));
  };
  apply(channel.maps);
  std::ranges::for_each(channel.splits, apply);
}

int nside_of(const Grid& grid) {
  const auto* sphere = dynamic_cast<const SphereGrid*>(&grid);
  return sphere == nullptr ? 0 : sphere->nside();
}

/// The mean of the finer HEALPix pixels that make up each of a channel's, as healpy's ud_grade.
Map degraded(const Grid& from, MapView map, const Grid& to) {
  Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(to.size());
  Eigen::ArrayXd counts = sums;
  const Healpix_Base2 coarse(nside_of(to), RING, SET_NSIDE);
  for (const Ring& ring : from.rings()) {
    for (int i = 0; i < ring.count; ++i) {
      if (std::isnan(map[ring.first + i])) continue;
      const pointing centre = coarse.pix2ang(coarse.ang2pix({ring.y, ring.x0 + i * ring.dx}));
      const Index pixel = to.find({centre.theta, centre.phi});
      if (pixel < 0) continue;
      sums[pixel] += map[ring.first + i];
      counts[pixel] += 1;
    }
  }
  Map result(to.size());
  array(result) = (sums / counts).cast<float>();
  return result;
}

void subtract(Channel& channel, const Path& path) {
  const MapFile file(path);
  const std::string unit = file.unit(0);
  const double scale =
      channel.is_template
          ? 1
          : to_uk_cmb(unit.empty() ? "K_CMB" : unit, channel.bandpass) / channel.to_uk;
  const bool same = file.grid()->rings() == channel.grid->rings();
  const int nside = nside_of(*channel.grid);
  if (frames_differ(file.frame(), channel.frame) ||
      (!same && (nside == 0 || nside_of(*file.grid()) < nside))) {
    refuse("{}: a map to subtract must have the frame and pixels of channel {}, or a higher nside",
           path.string(), channel.name);
  }
  const Map values = same ? file.read(0) : degraded(*file.grid(), file.read(0), *channel.grid);
  change_maps(channel, [&](Map& map) { array(map) -= static_cast<float>(scale) * array(values); });
}

void mask_data(Sky& sky, const Layer& mask) {
  for (Channel& channel : sky.channels) {
    const Map keep = place(mask, *channel.grid, channel.frame, 0, true);
    change_maps(channel,
                [&](Map& map) { array(map) = (array(keep) > 0).select(array(map), kNoData); });
  }
}

}  // namespace

SkyFile read_sky(const PyilcFile& config, bool other) {
  Json table = config.sky;
  if (other) table["channel"] = config.other_sky.at("channel");
  SkyFile file = read_sky(Settings(table, config.path.string(), {}), Field::kT);
  Sky& sky = file.sky;
  if (nside_of(*sky.finest().grid) != config.nside) {
    refuse("{}: N_side, work_in_healpix and work_in_CAR must describe the finest map ({})",
           config.path.string(), sky.finest().grid->describe());
  }
  for (size_t i = 0; i < sky.channels.size() && !other; ++i) {
    for (const Path& path : config.subtract[i]) subtract(sky.channels[i], path);
  }
  if (config.fit_mask) sky.mask = read_layer(config.fit_mask->path, config.fit_mask->index);
  within(config.path.string(), [&] {
    if (config.data_mask)
      mask_data(sky, read_layer(config.data_mask->path, config.data_mask->index));
    check_masks(sky, Field::kT);
    flatten_small_car(sky);
  });
  return file;
}

}  // namespace skysift
