#include "skysift/sky/preparation.h"

#include <cstring>

#include "skysift/core/parallel.h"
#include "skysift/grid/binning.h"
#include "skysift/sky/stack.h"

namespace skysift {
namespace {

/// Map makers write zeros beyond a footprint. Those lie side by side, as rounded data do not.
Flags zero_fill(const Stokes& maps, Field field) {
  const std::vector<MapView> all = planes(maps, field);
  Flags zero = array(all.front()) == 0 && array(all.back()) == 0;
  const Index n = zero.size() - 2;
  const Index zeros = zero.count();
  if (zeros > 0 && 2 * (zero.head(n) && zero.segment(1, n) && zero.tail(n)).count() < zeros)
    zero.setZero();
  return zero;
}

/// The pixels that were never seen; and with `rim`, those seen so rarely that a transform would
/// spread their noise over the rest. A wide, shallow part of a survey is no rim, and stays.
Flags too_shallow(MapView hits, bool rim) {
  constexpr float kOfMedian = 0.02F;
  constexpr double kMostArea = 0.15;
  std::vector<float> seen;
  for (size_t i = 0; i < hits.size(); i += hits.size() / 100000 | 1) {
    if (hits[i] > 0) seen.push_back(hits[i]);
  }
  if (!rim || seen.empty()) return array(hits) <= 0;
  const auto quantile = [&](double share) {
    const auto at = seen.begin() + static_cast<Index>(share * count(seen));
    std::ranges::nth_element(seen, at);
    return *at;
  };
  const float least = kOfMedian * quantile(0.5);
  return array(hits) < std::min(least, quantile(kMostArea));
}

Flags gaps_of(const Channel& channel, const Sky& sky, Field field, bool rim) {
  const std::vector<MapView> maps = planes(channel.maps, field);
  Flags gaps = missing_in(maps);
  if (!channel.is_template && Census(maps[0]).zeros > 2)
    gaps = gaps || zero_fill(channel.maps, field);
  const auto laid = [&](const Layer& layer) {
    return place(layer, *channel.grid, channel.frame, 0, false);
  };
  if (channel.mask) gaps = gaps || array(MapView(laid(*channel.mask))) <= 0;
  if (channel.hits) gaps = gaps || too_shallow(laid(*channel.hits), rim);
  if (sky.hits && rim) gaps = gaps || too_shallow(laid(*sky.hits), rim);
  if (gaps.all()) refuse("channel {}: its mask or hits leave no pixel with data", channel.name);
  return gaps;
}

/// Where every channel has data and the mask lets it count: the same for all, so that each gives
/// up the same part of the signal.
Flags common_ground(const Sky& sky, const Preparation& preparation) {
  const Grid& grid = *sky.finest().grid;
  Flags common = !preparation.painted.flags(grid.size());
  const auto keep = [&](const Layer& layer) {
    const Map kept = place(layer, grid, output_frame(sky), 0, false);
    common = common && array(kept) > array(kept).maxCoeff() / 2;
  };
  if (sky.mask) keep(*sky.mask);
  for (int i = 0; i < count(sky.channels); ++i) {
    const Channel& channel = sky.channels[i];
    const Runs& gaps = preparation.gaps[i];
    if (gaps.empty() && (channel.grid->whole() || channel.grid->rings() == grid.rings())) continue;
    keep(layer_of(!gaps.flags(channel.grid->size()), channel.grid, channel.frame));
  }
  return common;
}

void punch_gaps(Stokes& maps, const Runs& gaps, Field field) {
  for (const auto member : members(field)) {
    Pixels& plane = maps.*member;
    gaps.require_within(std::ssize(plane.values));
    const Index holes = Census(plane.values).holes;
    Index punched = 0;
    gaps.visit([&](Index first, Index size) {
      punched += Census(plane.values.subspan(first, size)).holes;
    });
    if (holes > punched) {
      refuse(
          "it has no data in {} pixels that the weights were fitted with; fill them or fit again",
          holes - punched);
    }
    if (punched == gaps.size()) continue;
    Map map = plane.take();
    gaps.visit([&](Index first, Index size) { array(map).segment(first, size) = kNoData; });
    plane = Pixels(std::move(map));
  }
}

}  // namespace

SKYSIFT_HOT Flags missing_in(const std::vector<MapView>& planes) {
  Flags missing(planes[0].size());
  const float* first = planes.front().data();
  const float* last = planes.back().data();
  bool* __restrict out = missing.data();
  for (Index i = 0, n = missing.size(); i < n; ++i) out[i] = std::isunordered(first[i], last[i]);
  return missing;
}

Runs::Runs(const Flags& flags) {
  const bool* const end = flags.data() + flags.size();
  for (const bool* at = flags.data(); at != end;) {
    at = static_cast<const bool*>(std::memchr(at, edges.size() % 2 == 0 ? 1 : 0, end - at));
    if (at == nullptr) at = end;
    edges.push_back(static_cast<double>(at - flags.data()));
  }
  edges.resize(edges.size() / 2 * 2);
}

Index Runs::size() const {
  Index pixels = 0;
  visit([&](Index, Index length) { pixels += length; });
  return pixels;
}

void Runs::require_within(Index size) const {
  if (!empty() && !(std::ranges::is_sorted(edges) && edges.front() >= 0 && edges.back() <= size))
    refuse("the saved footprints do not fit the input's grids");
}

Flags Runs::flags(Index size) const {
  require_within(size);
  Flags result = Flags::Zero(size);
  visit([&](Index first, Index length) { result.segment(first, length).setOnes(); });
  return result;
}

void Preparation::store(Record& record) const {
  if (!steps.frozen) return;
  const auto put = [&](const std::string& name, const Runs& runs) {
    if (!runs.empty()) record.put(name, Matrix::Map(runs.edges.data(), 2, count(runs.edges) / 2));
  };
  for (int i = 0; i < count(gaps); ++i) put(std::format("gaps{}", i), gaps[i]);
  put("painted", painted);
  put("levelled", levelled);
  record.header["preparation"] = {{"donors", donors},
                                  {"anchor", anchor},
                                  {"uncut", uncut},
                                  {"local_modes", steps.local_modes},
                                  {"purify_sum", purify == Purify::kSum}};
}

Preparation Preparation::from_record(const Record& record) {
  Preparation result;
  if (!record.header.contains("preparation")) {
    result.steps = Steps::none();
    return result;
  }
  result.steps.local_modes = record.header["preparation"].value("local_modes", false);
  if (record.header["preparation"].value("purify_sum", false)) result.purify = Purify::kSum;
  const auto get = [&](const std::string& name) {
    Runs runs;
    if (record.doubles.contains(name)) runs.edges = to_list(record.matrix(name, 2).reshaped());
    return runs;
  };
  const int channels = count(record.header.at("instrument").at("freq_ghz"));
  for (int i = 0; i < channels; ++i) result.gaps.push_back(get(std::format("gaps{}", i)));
  result.painted = get("painted");
  result.levelled = get("levelled");
  result.donors = record.header["preparation"].at("donors").get<std::vector<int>>();
  result.anchor = record.header["preparation"].at("anchor");
  result.uncut = record.header["preparation"].at("uncut");
  if (std::max(result.anchor, result.uncut) >= channels ||
      std::ranges::any_of(result.donors, [&](int i) { return i < 0 || i >= channels; })) {
    refuse("the weights' preparation is damaged");
  }
  return result;
}

Preparation prepare(const Sky& sky, Field field, bool levels) {
  Preparation result;
  result.gaps.resize(sky.channels.size());
  const bool transformed = !ready_as_pixels(sky, field);
  parallel_for(count(sky.channels), [&](Index i) {
    result.gaps[i] = Runs(gaps_of(sky.channels[i], sky, field, transformed));
  });
  if (sky.inpaint) {
    const Map keep = place(*sky.inpaint, *sky.finest().grid, output_frame(sky), 1, true);
    result.painted = Runs(array(keep) < 0.5F);
  }
  if (levels && field == Field::kT) result.levelled = Runs(common_ground(sky, result));
  return result;
}

void impose(const Preparation& preparation, Sky& sky, Field field) {
  if (!preparation.steps.frozen) return;
  parallel_for(count(sky.channels), [&](Index i) {
    Channel& channel = sky.channels[i];
    within("channel " + channel.name,
           [&] { punch_gaps(channel.maps, preparation.gaps.at(i), field); });
  });
  const GridPtr grid = sky.finest().grid;
  sky.inpaint.reset();
  if (!preparation.painted.empty())
    sky.inpaint = layer_of(!preparation.painted.flags(grid->size()), grid, output_frame(sky));
}

}  // namespace skysift
