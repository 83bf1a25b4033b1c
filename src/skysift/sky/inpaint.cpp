#include "skysift/sky/inpaint.h"

#include <map>

#include "skysift/core/parallel.h"
#include "skysift/grid/binning.h"

namespace skysift {
namespace {

/// Replaces each plane by `change(copy, index)`.
template <class Change>
void edit(std::vector<Pixels>& planes, Change change) {
  for (int k = 0; k < count(planes); ++k) {
    Map copy = planes[k].take();
    change(copy, k);
    planes[k] = Pixels(std::move(copy));
  }
}

SKYSIFT_HOT void punch_plane(Map& map, const Flags& holes) {
  const auto* flags = reinterpret_cast<const uint8_t*>(holes.data());  // which vectorises
  float* __restrict values = map.data();
  for (Index i = 0, n = holes.size(); i < n; ++i) values[i] = flags[i] != 0 ? kNoData : values[i];
}

SKYSIFT_HOT void fill_with_sum(Map& map, MapView first, MapView second) {
  float* __restrict values = map.data();
  for (size_t i = 0; i < first.size(); ++i) {
    const float sum = first[i] + second[i];
    values[i] = std::isnan(values[i]) ? sum : values[i];
  }
}

Flags holes_of(const Gathered& channel) { return missing_in(views(channel.planes)); }

void punch(Gathered& channel, const Flags& holes) {
  edit(channel.planes, [&](Map& map, int) { punch_plane(map, holes); });
}

/// Lends one component, which has this response, from one channel to another.
class Lender {
 public:
  Lender(const Gathering& all, const Sky& sky, Vector response, double max_gain)
      : all_(all), sky_(sky), response_(std::move(response)), max_gain_(max_gain) {}

  /// Channels that see the signal, best first; with `sharp`, only those that resolve the output.
  std::vector<int> donors(bool sharp) const {
    std::vector<std::tuple<Index, double, int>> ranked;
    const int top = all_.basis->lmax;
    double sharpest = 0;
    for (int i = 0; i < count(sky_.channels); ++i) {
      if (sees_signal(i)) sharpest = std::max(sharpest, all_.channels[i].beam[top]);
    }
    for (int i = 0; i < count(sky_.channels); ++i) {
      const Gathered& channel = all_.channels[i];
      const double needed = std::min(sharpest, all_.beam[top] / max_gain_);
      if (!sees_signal(i) || (sharp && channel.beam[top] < needed)) continue;
      const auto values = array(channel.planes[0].values);
      const double power = values.isNaN().select(0, values).cast<double>().square().sum();
      ranked.emplace_back(holes_of(channel).count(), power / square(amplitude(i)), i);
    }
    std::ranges::sort(ranked);
    std::vector<int> order;
    for (const auto& entry : ranked) order.push_back(std::get<2>(entry));
    return order;
  }

  /// 1 at the multipoles that `to` can take from `from`.
  Window reach(int from, int to) const {
    Window window(all_.basis->lmax + 1);
    for (int ell = 0; ell < count(window); ++ell) {
      window[ell] = all_.channels[to].beam[ell] < max_gain_ * all_.channels[from].beam[ell];
    }
    return window;
  }

  /// What turns the component as channel `from` sees it into what channel `to` would see.
  Window ratio(int from, int to) const {
    Window window = reach(from, to);
    for (int ell = 0; ell < count(window); ++ell) {
      if (window[ell] > 0)
        window[ell] = all_.channels[to].beam[ell] / all_.channels[from].beam[ell];
    }
    return window;
  }

  /// `planes`, which belong to channel `from`, as each of the channels `to` would see them.
  std::vector<std::vector<Map>> lend(const std::vector<Pixels>& planes, int from,
                                     const std::vector<int>& to) const {
    const auto same_beam = [&](int i) { return all_.channels[i].beam == all_.channels[from].beam; };
    const Spin spin = spin_of(planes.size());
    std::vector<Map> smoothed;
    if (!std::ranges::all_of(to, same_beam)) {
      const std::vector<Modes> own = analyse_well(*all_.grid, spin, views(planes), *all_.basis);
      std::vector<Modes> modes;
      for (const int i : to) {
        for (size_t k = 0; k < own.size() && !same_beam(i); ++k)
          add_filtered(modes.emplace_back(own[k].size()), own[k], *all_.basis, ratio(from, i));
      }
      smoothed = all_.grid->synthesise(spin, views(modes), *all_.basis, all_pass(all_.basis->lmax));
    }
    std::vector<std::vector<Map>> result;
    auto next = smoothed.begin();
    for (const int i : to) {
      std::vector<Map>& maps = result.emplace_back();
      for (const Pixels& plane : planes) {
        maps.push_back(same_beam(i) ? Map(plane.values.begin(), plane.values.end())
                                    : std::move(*next++));
        array(maps.back()) *= static_cast<float>(amplitude(i) / amplitude(from));
      }
    }
    return result;
  }

  std::vector<Map> filter(const std::vector<Pixels>& planes, const Window& window) const {
    const Spin spin = spin_of(planes.size());
    return all_.grid->synthesise(spin,
                                 views(analyse_well(*all_.grid, spin, views(planes), *all_.basis)),
                                 *all_.basis, window);
  }

 private:
  double amplitude(int i) const { return response_[i] / sky_.channels[i].to_uk; }
  bool sees_signal(int i) const {
    return std::abs(response_[i]) > 0.02 * response_.cwiseAbs().maxCoeff();
  }

  const Gathering& all_;
  const Sky& sky_;
  Vector response_;
  double max_gain_;
};

/// Fills a channel's holes with `signal` plus a smooth continuation of the difference from it.
void fill_around(const Grid& grid, Gathered& channel, const std::vector<Map>& signal) {
  edit(channel.planes, [&](Map& map, int k) {
    Map rest = map;
    array(rest) -= array(signal[k]);
    fill_holes(grid, rest);
    fill_with_sum(map, rest, signal[k]);
  });
}

/// Makes the first donor whole from the others, and then every channel whole from it.
void fill_unequal_holes(Gathering& all, const Lender& lender, const std::vector<int>& donors) {
  Gathered& anchor = all.channels[donors[0]];
  for (const int donor : std::span(donors).subspan(1)) {
    const Flags lacking = holes_of(all.channels[donor]);
    if (!(holes_of(anchor) && !lacking).any()) continue;
    std::vector<Pixels> whole = all.channels[donor].planes;
    fill(*all.grid, whole);
    const Flags still = holes_of(anchor) && lacking;
    fill_around(*all.grid, anchor, lender.lend(whole, donor, {donors[0]})[0]);
    punch(anchor, still);
  }
  fill(*all.grid, anchor.planes);
  for (int i = 0; i < count(all.channels); ++i) {
    if (!holes_of(all.channels[i]).any()) continue;
    fill_around(*all.grid, all.channels[i], lender.lend(anchor.planes, donors[0], {i})[0]);
  }
}

/// The channel that lends the CMB to holes which all channels share: the cleanest of those that
/// need no deconvolution, or are nearest to that.
int choose_anchor(const Sky& sky, const Lender& cmb) {
  const std::vector<int> donors = cmb.donors(true);
  const auto width = [&](int i) { return sky.channels[i].beam.fwhm_arcmin(); };
  const double enough =
      std::max(sky.beam->fwhm_arcmin(), 1.1 * width(std::ranges::min(donors, {}, width)));
  return *std::ranges::find_if(donors, [&](int i) { return width(i) <= enough; });
}

/// Fills holes that all channels share, so that each holds the same CMB there through its own beam.
/// Were each to continue itself, the CMB would no longer cancel between them, and far outshine what
/// an ILC leaves.
void fill_shared_holes(Gathering& all, const Lender& cmb, int anchor, const Flags& holes) {
  std::vector<int> others;
  for (int i = 0; i < count(all.channels); ++i) {
    if (i != anchor) others.push_back(i);
  }
  punch(all.channels[anchor], holes);
  fill(*all.grid, all.channels[anchor].planes);
  const std::vector<std::vector<Map>> lent = cmb.lend(all.channels[anchor].planes, anchor, others);
  parallel_for(count(others), [&](Index j) {
    punch(all.channels[others[j]], holes);
    fill_around(*all.grid, all.channels[others[j]], lent[j]);
  });
}

/// Takes a ground channel's untrusted Fourier modes from the `donor`, or drops them if that is -1.
/// They are the modes of its own image, without the margin, in which stripes would stop short.
/// Sources are `painted` over first, or they would leave streaks. Returns what the donor lent.
std::vector<Map> fill_fourier_cut(Gathering& all, const Sky& sky, const Lender& lender, int donor,
                                  int i, const Flags& painted) {
  const Grid& grid =
      *(sky.channels[i].grid->aligned(*all.grid) ? sky.channels[i] : sky.finest()).grid;
  if (!is_image(grid))
    refuse("channel {}: fourier_cut needs a CAR or flat output", sky.channels[i].name);
  const auto smooth = [&](int channel) {
    Gathered copy = all.channels[channel];
    punch(copy, painted);
    fill(*all.grid, copy.planes);
    return copy.planes;
  };
  std::vector<Map> lent(all.channels[i].planes.size(), Map(all.grid->size()));
  if (donor >= 0) lent = std::move(lender.lend(smooth(donor), donor, {i})[0]);
  const std::vector<Map> own =
      lender.filter(smooth(i), donor >= 0 ? lender.reach(donor, i) : all_pass(all.basis->lmax));
  edit(all.channels[i].planes, [&](Map& map, int k) {
    Map change = lent[k];
    array(change) -= array(own[k]);
    change = stripes_in(*all.grid, change, grid, sky.channels[i].fourier_cut);
    array(map) += array(change);
  });
  return lent;
}

}  // namespace

void fill(const Grid& grid, std::vector<Pixels>& planes) {
  if (!has_holes(planes.front().values) && !has_holes(planes.back().values)) return;
  edit(planes, [&](Map& map, int) { fill_holes(grid, map); });
}

Map margin_taper(const Grid& padded, const Grid& inner) {
  if (padded.size() == inner.size()) return {};
  const int extra_rows = count(padded.rings()) - count(inner.rings());
  const double width = std::max(8 * padded.pixel_size(), extra_rows / 2.0 * padded.row_spacing());
  Map taper(padded.size(), 1);
  parallel_for(count(padded.rings()), [&](Index row) {
    const Ring& ring = padded.rings()[row];
    const Ring* within = inner.find_ring(ring.y);
    for (int i = 0; i < ring.count; ++i) {
      const Point point{ring.y, ring.x0 + ring.dx * i};
      if (within != nullptr && within->find(point.x) >= 0) continue;
      const double out = padded.distance(point, inner.point(inner.nearest(point))) / width;
      taper[ring.first + i] = static_cast<float>(square(std::cos(kPi / 2 * std::min(1.0, out))));
    }
  });
  return taper;
}

void fade(std::vector<Pixels>& planes, MapView taper) {
  if (!taper.empty()) edit(planes, [&](Map& map, int) { array(map) *= array(taper); });
}

void inpaint(Gathering& all, const Sky& sky, const StackOptions& options) {
  Preparation unsaved;
  Preparation& choices = options.preparation != nullptr ? *options.preparation : unsaved;
  const bool shared = choices.steps.shared_fill;
  const Lender signal(all, sky, options.response, options.max_gain);
  const Lender cmb(all, sky, sky.response(Spectrum("cmb")), options.max_gain);
  if (choices.donors.empty()) choices.donors = signal.donors(true);
  const std::vector<int>& donors = choices.donors;
  Flags blind = holes_of(all.channels[donors[0]]);
  if (options.partial_coverage) {
    for (const int donor : donors) blind = blind && holes_of(all.channels[donor]);
  } else {
    for (const Gathered& channel : all.channels) blind = blind || holes_of(channel);
  }
  if (blind.all()) refuse("there is no pixel that every channel covers; try --domain needlet");
  if (blind.any()) {
    all.observed.resize(blind.size());
    array(all.observed) = (!blind).cast<float>();
  }
  Flags painted = Flags::Zero(blind.size());
  if (sky.inpaint)
    painted = array(MapView(place(*sky.inpaint, *all.grid, output_frame(sky), 1, true))) < 0.5F;
  if (!shared) blind = blind || std::exchange(painted, Flags::Zero(blind.size()));

  std::map<int, Flags> cut;  // the holes of channels that have a Fourier cut
  bool equal_holes = true;
  for (int i = 0; i < count(sky.channels); ++i) {
    Gathered& channel = all.channels[i];
    const Flags holes = blind || holes_of(channel);
    if (sky.channels[i].has_cut()) cut[i] = holes;
    if (holes.any()) punch(channel, holes);
    const Flags covered = !holes || blind || painted;
    if (!covered.all()) channel.covered = covered;
    equal_holes = equal_holes && covered.all();
  }
  if (!equal_holes) fill_unequal_holes(all, signal, donors);
  const auto fill_each = [&] {
    parallel_for(count(all.channels), [&](Index i) {
      if (painted.any()) punch(all.channels[i], painted);
      fill(*all.grid, all.channels[i].planes);
    });
  };
  if (!shared) fill_each();
  const Lender& lender = shared ? cmb : signal;
  if (!cut.empty() && choices.uncut < 0) {
    const std::vector<int> ranked = lender.donors(false);
    const auto found = std::ranges::find_if(ranked, [&](int j) { return !cut.contains(j); });
    if (found != ranked.end()) choices.uncut = *found;
  }
  for (const auto& [i, holes] : cut) {
    const std::vector<Map> lent = fill_fourier_cut(all, sky, lender, choices.uncut, i, painted);
    punch(all.channels[i], holes);  // what filled them continued the untrusted modes
    if (!shared || !equal_holes) fill_around(*all.grid, all.channels[i], lent);
  }
  if (!shared || !(blind.any() || painted.any())) return;
  if (equal_holes && std::ranges::all_of(all.channels, [&](const Gathered& channel) {
        return channel.beam == all.channels[0].beam;
      })) {
    return fill_each();  // which then comes to the same
  }
  if (choices.anchor < 0) choices.anchor = choose_anchor(sky, cmb);
  fill_shared_holes(all, cmb, choices.anchor, blind || painted);
}

}  // namespace skysift
