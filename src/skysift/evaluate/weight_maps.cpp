#include "skysift/evaluate/weight_maps.h"

#include "skysift/grid/binning.h"
#include "skysift/sky/strip.h"

namespace skysift {
namespace {

std::vector<Map> maps_of_regions(const std::vector<BandWeights>& regions, MapView labels) {
  std::vector<Map> maps(regions[0].mean.size(), Map(labels.size(), kNoData));
  for (size_t pixel = 0; pixel < labels.size(); ++pixel) {
    if (!(labels[pixel] >= 0 && labels[pixel] < static_cast<float>(regions.size()))) continue;
    const Vector& weights = regions[static_cast<size_t>(labels[pixel])].mean;
    for (int i = 0; i < count(maps); ++i) maps[i][pixel] = static_cast<float>(weights[i]);
  }
  return maps;
}

}  // namespace

std::vector<Map> weight_maps(const Solution& solution, int band, const Grid& output) {
  const auto& bands = solution.fields.back().empty() ? solution.fields[0] : solution.fields.back();
  if (band < 0 || band >= count(bands)) refuse("the weights have no band {}", band);
  if (band == 0 && std::ssize(solution.regions) == output.size())
    return maps_of_regions(bands, solution.regions);
  const BandWeights& one = bands[band];
  if (!one.cells || one.weights.cols() == 1) return {};
  const bool unrolled = output.curved() && !one.cells->curved();
  const GridPtr pixels = unrolled ? plane_of_strip(output) : output.shared_from_this();
  std::vector<Map> maps;
  for (const auto& weights : one.weights.rowwise()) {
    const Eigen::VectorXf values = weights.cast<float>();
    maps.push_back(
        regrid_nearest(*one.cells, MapView(values.data(), values.size()), *pixels, kNoData));
  }
  return maps;
}

}  // namespace skysift
