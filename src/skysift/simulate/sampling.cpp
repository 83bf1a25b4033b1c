#include "skysift/simulate/sampling.h"

#include "skysift/core/parallel.h"
#include "skysift/core/statistics.h"
#include "skysift/grid/binning.h"
#include "skysift/grid/flat.h"
#include "skysift/simulate/cutout.h"

namespace skysift {
namespace {

constexpr int kTiles = 32;
constexpr int kCandidates = 96;
constexpr int kProbeSide = 12;
constexpr int kRings = 16;
constexpr int kMostFiner = 3;

/// A tile's place, as a point of the sky's finest grid.
Cutout lay(const Grid& tile, const Channel& finest, Point centre) {
  if (finest.grid->curved()) return {tile, finest.frame, centre, 0};
  return {tile, finest.frame, centre};
}

/// Each channel's maps on a tile, all with NaN wherever one lacks data or a mask is low.
std::vector<Planes> cut_tile(const Sky& sky, const Cutout& place, bool polarized) {
  std::vector<Planes> maps;
  for (const Channel& channel : sky.channels) {
    maps.push_back(
        place.sample({channel.grid, channel.frame, channel.maps, channel.to_uk}, polarized));
  }
  Eigen::ArrayXf holes = Eigen::ArrayXf::Zero(std::ssize(maps[0][0]));
  for (const auto* layer : {&sky.mask, &sky.inpaint}) {
    if (!*layer) continue;
    const SkyMap mask = {(*layer)->grid, (*layer)->frame, {(*layer)->pixels, {}, {}}};
    Map weight = place.sample(mask, false)[0];
    // Beyond the edge of `inpaint` there are no holes.
    if (layer == &sky.inpaint) array(weight) = array(weight).isNaN().select(1.0F, array(weight));
    const float peak = (array(weight) > 0).select(array(weight), 0.0F).maxCoeff();
    holes = (array(weight) > peak / 2).select(holes, kNoData);
  }
  for (const Planes& planes : maps) {
    for (const Map& map : planes) holes += 0 * array(map);
  }
  for (Planes& planes : maps) {
    for (Map& map : planes) array(map) += holes;
  }
  return maps;
}

/// A draw of each channel's noise on a tile, from its first two splits; zeros if it has none.
std::vector<Planes> cut_noise(const Sky& sky, const Cutout& place, bool polarized) {
  const auto cut_split = [&](int k) {
    Sky split = sky;
    for (Channel& channel : split.channels) {
      if (!channel.splits.empty()) channel.maps = channel.splits.at(k);
    }
    return cut_tile(split, place, polarized);
  };
  std::vector<Planes> maps = cut_split(0);
  const std::vector<Planes> others = cut_split(1);
  for (int i = 0; i < count(maps); ++i) {
    const auto splits = static_cast<float>(std::max(1, count(sky.channels[i].splits)));
    for (int p = 0; p < count(maps[i]); ++p)
      array(maps[i][p]) = (array(maps[i][p]) - array(others[i][p])) / std::sqrt(2 * splits);
  }
  return maps;
}

/// The centres of tiles that have data at least half as complete as the best tile's.
std::vector<Point> choose_centres(const Sky& sky, bool polarized, int side, double pixel_arcmin) {
  const Channel& finest = sky.finest();
  const Grid& grid = *finest.grid;
  const GridPtr probe =
      flat_grid(kProbeSide, kProbeSide, std::min(1200.0, pixel_arcmin * side / kProbeSide));
  const GridPtr spot = flat_grid(2, 2, pixel_arcmin);
  Random random(0);
  std::vector<std::pair<double, Point>> found;
  for (int attempt = 0; attempt < 50000 && count(found) < kCandidates; ++attempt) {
    Point centre = grid.point(random.below(grid.size()));
    if (!grid.curved()) {  // whole pixels, and wholly inside the image
      const auto inside = [&](int pixels) {
        const int room = std::max(0, pixels - side);
        return (static_cast<double>(random.below(room + 1)) - room / 2.0) * grid.pixel_size();
      };
      centre = {inside(count(grid.rings())), inside(grid.rings()[0].count)};
    } else if (has_holes(cut_tile(sky, lay(*spot, finest, centre), polarized)[0][0])) {
      continue;
    }
    const Map map = cut_tile(sky, lay(*probe, finest, centre), polarized)[0][0];
    const auto known = static_cast<double>(array(map).isFinite().count());
    if (known > 0) found.emplace_back(known, centre);
  }
  if (found.empty()) refuse("found no place inside the mask where every channel has data");
  const double best = std::ranges::max(found, {}, &std::pair<double, Point>::first).first;
  std::vector<Point> centres;
  for (const auto& [known, centre] : found) {
    if (known >= best / 2 && count(centres) < kTiles) centres.push_back(centre);
  }
  return centres;
}

/// Everything that smooths a channel, at the canvas's multipoles.
Filter smoothing(const Channel& channel, const Canvas& canvas) {
  const int lmax = static_cast<int>(canvas.ell().maxCoeff());
  const Window pixel = channel.has_pixel_window ? channel.grid->pixel_window(lmax) : all_pass(lmax);
  return canvas.tabulate([&](double multipole) {
    const int ell = static_cast<int>(multipole);
    const Window& transfer = channel.transfer;
    const double kept = transfer.empty() ? 1 : transfer[std::min(ell, count(transfer) - 1)];
    return std::max(1e-15, channel.beam(ell) * pixel[ell] * kept);
  });
}

/// What cubic interpolation to the pixels of a tile leaves of a channel's modes, on average.
Filter interpolation_loss(const Channel& channel, const Sky& sky, const Canvas& canvas) {
  constexpr double kLostAtNyquist = 0.55;  // of the power
  const Grid& grid = *channel.grid;
  const bool whole_pixels = !grid.curved() && grid.size() == sky.finest().grid->size();
  return canvas.tabulate([&](double ell) {
    const double phase = whole_pixels ? 0 : std::min(ell * grid.pixel_size(), kPi);
    return std::sqrt(1 - kLostAtNyquist * square(square(std::sin(phase / 2))));
  });
}

/// The modes of a tile with its holes filled, its mean removed and its edges tapered: a column for
/// each channel. Empty if the tile has no data.
Eigen::MatrixXf tapered_modes(const Canvas& canvas, std::vector<Planes> maps, size_t plane) {
  const int side = count(canvas.grid().rings());
  const Eigen::VectorXf hann =
      (Eigen::ArrayXf::LinSpaced(side, 0.5F, side - 0.5F) * static_cast<float>(kPi / side))
          .sin()
          .square();
  Eigen::ArrayXf taper = (hann * hann.transpose()).eval().reshaped();
  const float kept = array(maps[0][plane]).isNaN().select(0.0F, taper.square()).mean();
  if (kept == 0) return {};
  taper /= std::sqrt(kept);
  Eigen::MatrixXf modes(std::ssize(canvas.no_modes()), count(maps));
  for (int i = 0; i < count(maps); ++i) {
    Map& map = maps[i][plane];
    fill_holes(canvas.grid(), map);
    array(map) = (array(map) - (array(map) * taper).sum() / taper.sum()) * taper;
    modes.col(i) = array(MapView(canvas.analyse({map})[0]));
  }
  return modes;
}

/// The even side of a square that fits in an image.
int side_within(const Grid& image, int most) {
  const int side = std::min({most, count(image.rings()), image.rings()[0].count});
  if (side < 8) refuse("an image under 8 pixels across is too small to measure its noise");
  return side - side % 2;
}

Canvas canvas_within(const Sky& patch) {
  const Grid& grid = *patch.finest().grid;
  return {side_within(grid, 256), grid.pixel_size() / kArcmin};
}

std::vector<Planes> cut_middle(const Sky& patch, const Canvas& canvas, bool polarized) {
  const Grid& grid = *patch.finest().grid;
  const auto to_whole_pixels = [&](int pixels) { return pixels % 2 * grid.pixel_size() / 2; };
  const Point centre = {to_whole_pixels(count(grid.rings())),
                        to_whole_pixels(grid.rings()[0].count)};
  return cut_tile(patch, lay(canvas.grid(), patch.finest(), centre), polarized);
}

/// `cut(k)` gives the maps of tile k, on the canvas.
std::vector<RingPower> measure_tiles(const Sky& sky, const Canvas& canvas, Index tiles, int lmax,
                                     const std::function<std::vector<Planes>(Index)>& cut) {
  const Filter& ell = canvas.ell();
  const int channels = count(sky.channels);

  // Rings are even in the root of ell. The taper spoils the modes next to either end.
  const float last = lmax > 0 ? static_cast<float>(lmax) - ell[1] : 1.001F * ell.maxCoeff();
  const float first = 1.9F * ell[1];
  const Filter ring_of =
      ((ell.sqrt() - std::sqrt(first)) * kRings / (std::sqrt(last) - std::sqrt(first))).floor();
  Eigen::ArrayXXf beams(ell.size(), channels);
  for (int i = 0; i < channels; ++i) beams.col(i) = smoothing(sky.channels[i], canvas);
  const Eigen::ArrayXXf relative = beams.colwise() / beams.rowwise().maxCoeff();

  // Within a ring the beams' ratios are held to those at its centre, so that one combination of
  // channels nulls the signal throughout. A channel that has lost the signal is left as it is.
  std::vector<RingPower> rings(kRings);
  Eigen::ArrayXXf steady = Eigen::ArrayXXf::Zero(ell.size(), channels);
  for (int r = 0; r < kRings; ++r) {
    const Filter modes = (ring_of == static_cast<float>(r)).select(canvas.density(), 0.0F);
    rings[r].modes = modes.sum();
    if (rings[r].modes == 0) continue;
    Index centre = 0;
    (ell - (modes * ell).sum() / modes.sum()).abs().minCoeff(&centre);
    rings[r].ell = ell[centre];
    const double kept =
        (beams.rowwise().maxCoeff().cast<double>().square() * modes.cast<double>()).sum() /
        modes.sum();
    rings[r].beams = relative.row(centre).cast<double>().transpose() * std::sqrt(kept);
    for (int i = 0; i < channels; ++i) {
      const float reach = relative(centre, i) > 1e-3F ? 10 : 1;
      const Filter factor = (relative(centre, i) / relative.col(i)).max(1 / reach).min(reach);
      steady.col(i) = (modes > 0).select(factor, steady.col(i));
    }
  }
  const Modes ones(canvas.no_modes().size(), 1);
  const Modes ring_of_mode = canvas.filtered(ones, ring_of);
  Eigen::MatrixXf factors(std::ssize(ones), channels);
  for (int i = 0; i < channels; ++i) {
    const Filter loss = interpolation_loss(sky.channels[i], sky, canvas);
    factors.col(i) = array(MapView(canvas.filtered(ones, steady.col(i) / loss)));
  }

  for (RingPower& ring : rings) ring.tiles.assign(tiles, Matrix::Zero(channels, channels));
  parallel_for(tiles, [&](Index tile) {
    const std::vector<Planes> maps = cut(tile);
    Vector values(channels);
    const int planes = count(maps[0]);
    for (int plane = 0; plane < planes; ++plane) {
      const Eigen::MatrixXf modes = tapered_modes(canvas, maps, plane);
      for (Index k = 0; k < modes.rows(); ++k) {
        if (ring_of_mode[k] < 0 || ring_of_mode[k] >= kRings) continue;
        RingPower& ring = rings[static_cast<int>(ring_of_mode[k])];
        values = modes.row(k).cast<double>().cwiseProduct(factors.row(k).cast<double>());
        ring.tiles[tile] += values.lazyProduct(values.transpose()) / (planes * ring.modes);
      }
    }
  });
  std::erase_if(rings, [](const RingPower& ring) { return ring.modes == 0; });
  return rings;
}

}  // namespace

std::vector<RingPower> sample_power(const Sky& sky, bool polarized, int size, double pixel_arcmin) {
  const Grid& grid = *sky.finest().grid;
  int side = std::clamp(size - size % 2, 16, 128);
  if (!grid.curved()) {
    pixel_arcmin = grid.pixel_size() / kArcmin;
    side = side_within(grid, side);
  }
  // Sampling finer maps at the tiles' own pixels would fold their noise into the rings.
  const int finer =
      std::clamp<int>(std::lround(pixel_arcmin * kArcmin / grid.pixel_size()), 1, kMostFiner);
  const int lmax = finer > 1 ? static_cast<int>(1.4 * kPi / (pixel_arcmin * kArcmin)) : 0;
  const Canvas canvas(side * finer, pixel_arcmin / finer);
  const std::vector<Point> centres = choose_centres(sky, polarized, side, pixel_arcmin);
  const auto measure = [&](const auto& cut) {
    return measure_tiles(sky, canvas, count(centres), lmax, [&](Index tile) {
      return cut(sky, lay(canvas.grid(), sky.finest(), centres[tile]), polarized);
    });
  };
  std::vector<RingPower> rings = measure(cut_tile);
  if (std::ranges::all_of(sky.channels, [](const Channel& one) { return one.splits.empty(); }))
    return rings;
  const std::vector<RingPower> noise = measure(cut_noise);
  for (int r = 0; r < count(rings); ++r) {
    rings[r].noise = Vector::NullaryExpr(count(sky.channels), [&](Index i) {
      std::vector<double> powers;
      for (const Matrix& tile : noise[r].tiles) powers.push_back(tile(i, i));
      return median(std::move(powers));
    });
  }
  return rings;
}

std::vector<RingPower> sample_power(const PatchSet& set, bool polarized, int lmax) {
  Sky sky = set.patch(0).sky;
  for (Channel& channel : sky.channels) channel.has_pixel_window = false;
  const Canvas canvas = canvas_within(sky);
  const Index tiles = std::min<Index>(set.size(), kTiles);
  return measure_tiles(sky, canvas, tiles, lmax, [&](Index tile) {
    return cut_middle(set.patch(tile * set.size() / tiles).sky, canvas, polarized);
  });
}

int find_band_limit(const PatchSet& set) {
  const Sky sky = set.patch(0).sky;
  const Canvas canvas = canvas_within(sky);
  const int side = count(canvas.grid().rings());
  const Eigen::MatrixXf modes = tapered_modes(canvas, cut_middle(sky, canvas, false), 0);
  if (modes.size() == 0) return 0;
  const Eigen::VectorXf rms = modes.rowwise().norm();
  const Filter squares =
      canvas.spectrum({rms.data(), static_cast<size_t>(rms.size())}) * canvas.density();
  const double step = 2 * kPi / (side * canvas.grid().pixel_size());
  Eigen::ArrayXd power = Eigen::ArrayXd::Zero(side);  // in rings that are one mode wide
  Eigen::ArrayXd held = power;
  for (Index i = 0; i < squares.size(); ++i) {
    const Index ring = std::lround(canvas.ell()[i] / step);
    power[ring] += squares[i];
    held[ring] += canvas.density()[i];
  }
  power /= held;
  // A beam bends the spectrum gently. A cut bends it at once, over the taper's width of 4 modes.
  int sharpest = 0;
  double bend = 0.01;
  for (int k = std::max(8, side / 8); k + 2 < 0.65 * side; ++k) {
    const double here = power[k + 2] * power[k - 6] / square(power[k - 2]);
    if (!(here < bend)) continue;
    bend = here;
    sharpest = k;
  }
  if (sharpest == 0) return 0;
  int edge = sharpest - 2;
  while (edge < sharpest + 2 && power[edge + 1] > power[edge] / 5) ++edge;
  return static_cast<int>(edge * step);
}

}  // namespace skysift
