#include "skysift/sky/stack.h"

#include "skysift/grid/blank.h"
#include "skysift/grid/frames.h"
#include "skysift/sky/purify.h"

namespace skysift {
namespace {

int choose_lmax(const Sky& sky, bool as_pixels) {
  if (sky.lmax > 0) return sky.lmax;
  const Grid& grid = *sky.finest().grid;
  if (as_pixels && !grid.curved()) return grid.lmax();
  // Pixels carry whatever lies beyond lmax, so their modes may stop where transforms are accurate.
  int lmax = as_pixels ? grid.accurate_lmax() : grid.lmax();
  while (lmax > 2 && (*sky.beam)(lmax) < 1e-4) --lmax;
  return lmax;
}

/// How the signal is rolled off at each multipole: by the user's taper, and wherever the output's
/// beam asks for more than any channel resolves.
Window roll_off(const Sky& sky, const Gathering& all, const StackOptions& options) {
  Window window = all_pass(all.basis->lmax);
  for (int ell = 0; ell < count(window); ++ell) {
    if (sky.taper_width > 0) {
      window[ell] = (1 - std::tanh(0.025 * (ell - all.basis->lmax + sky.taper_width))) / 2;
    }
    double sharpest = 0;
    for (int i = 0; i < count(all.channels); ++i) {
      if (options.response[i] != 0) sharpest = std::max(sharpest, all.channels[i].beam[ell]);
    }
    if (all.beam[ell] > options.max_gain * sharpest) {
      window[ell] *= options.max_gain * sharpest / all.beam[ell];
    }
  }
  return window;
}

/// The multipole past which matching the beams takes nothing from a channel, but for rounding.
int last_needed(const Gathering& all, int channel, const StackOptions& options) {
  int ell = all.basis->lmax;
  for (; ell > 0; --ell) {
    double sharpest = 0;
    for (int i = 0; i < count(all.channels); ++i) {
      if (options.response[i] != 0) sharpest = std::max(sharpest, all.channels[i].beam[ell]);
    }
    if (all.channels[channel].beam[ell] > 1e-7 * std::min(sharpest, all.beam[ell])) break;
  }
  return ell;
}

/// Replaces each channel's planes by modes. Channels whose beams end early go first, at a fraction
/// of the cost, and so free their memory for the rest.
void analyse_channels(Gathering& all, const StackOptions& options) {
  const Spin spin = options.field == Field::kT ? Spin::kZero : Spin::kTwo;
  const bool one_pass = one_pass_will_do(*all.grid, *all.basis);
  for (const bool early : {true, false}) {
    std::vector<Gathered*> group;
    std::vector<MapView> maps;
    int lmax = 0;
    for (int i = 0; i < count(all.channels); ++i) {
      const int last = early && one_pass ? last_needed(all, i, options) : all.basis->lmax;
      if (all.channels[i].planes.empty() || (early && 3 * last > 2 * all.basis->lmax)) continue;
      lmax = std::max(lmax, last);
      group.push_back(&all.channels[i]);
      for (const Pixels& plane : all.channels[i].planes) maps.push_back(plane.values);
    }
    if (maps.empty()) continue;
    std::vector<Modes> modes = early ? all.grid->analyse(spin, maps, *all.basis, all_pass(lmax))
                                     : analyse_well(*all.grid, spin, maps, *all.basis);
    auto next = modes.begin();
    for (Gathered* channel : group) {
      for (size_t k = 0; k < channel->planes.size(); ++k)
        channel->modes.push_back(std::move(*next++));
      channel->planes.clear();
    }
  }
}

/// Brings modes to the output's beam.
void match_beams(Stack& stack, const Sky& sky, const Gathering& all, const StackOptions& options,
                 const Window& roll) {
  std::vector<Modes>& modes = stack.modes;
  const int n = count(modes);
  const Index multipoles = count(roll);
  std::vector<Window>& own = stack.own = stack.amplification = {modes.size(), Window(multipoles)};
  Matrix keep(n, multipoles);    // of a channel's own modes
  Matrix lend(n, multipoles);    // a channel's weight in the stand-in for the signal
  Matrix borrow(n, multipoles);  // of the stand-in
  for (int ell = 0; ell < multipoles; ++ell) {
    const double wanted = all.beam[ell] * roll[ell];
    double norm = 0;
    for (int i = 0; i < n; ++i) {
      const double beam = all.channels[i].beam[ell];
      // All of the channel up to max_gain, and none from twice that.
      own[i][ell] = beam > 0 ? std::clamp(2 - wanted / beam / options.max_gain, 0.0, 1.0) : 0;
      stack.amplification[i][ell] = beam > 0 ? own[i][ell] * wanted / beam : 0;
      keep(i, ell) = stack.amplification[i][ell] * sky.channels[i].to_uk;
      borrow(i, ell) = (1 - own[i][ell]) * options.response[i];
      const double trust = beam * options.response[i];
      lend(i, ell) = trust * wanted * sky.channels[i].to_uk;
      norm += trust * trust;
    }
    lend.col(ell) *= norm > 0 ? 1 / norm : 0;
  }
  parallel_blocks(all.basis->size(), [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      const int ell = all.basis->ell[k];
      if (ell >= multipoles) continue;
      double stand_in = 0;
      for (int i = 0; i < n; ++i) stand_in += lend(i, ell) * modes[i][k];
      for (int i = 0; i < n; ++i) {
        modes[i][k] = static_cast<float>(keep(i, ell) * modes[i][k] + borrow(i, ell) * stand_in);
      }
    }
  });
}

Map fit_weight(const Sky& sky, const Gathering& all, bool by_hits) {
  Map weight = all.observed;
  for (const auto& [layer, outside] : {std::pair(&sky.mask, 0.0F), std::pair(&sky.inpaint, 1.0F)}) {
    if (!*layer) continue;
    const Map mask = place(**layer, *all.grid, output_frame(sky), outside, true);
    if (!(array(mask) >= -1e-3F && array(mask) <= 1.001F).all())
      refuse("a mask has values outside 0 to 1");
    weight.resize(mask.size(), 1);
    array(weight) *= array(mask).max(0);
  }
  if (by_hits && sky.hits) {  // the shallow parts of a survey would outshout the deep ones
    const Map hits = place(*sky.hits, *all.grid, output_frame(sky), 0, true);
    const float typical = array(hits).square().mean() / array(hits).mean();
    weight.resize(hits.size(), 1);
    array(weight) = array(weight).min(array(hits) / typical);
  }
  if (!weight.empty() && (array(weight) == 0).all()) refuse("the mask leaves no pixel with data");
  return weight;
}

SKYSIFT_HOT void sum_run(const std::vector<MapView>& maps, const double* weights, Index begin,
                         Index end, float* out) {
  constexpr Index kChunk = 512;
  for (; begin < end; begin += kChunk) {
    const Index length = std::min(kChunk, end - begin);
    std::array<double, kChunk> sum{};
    for (size_t i = 0; i < maps.size(); ++i) {
      const double weight = weights[i];
      if (weight == 0) continue;
      const float* map = &maps[i][begin];
      for (Index k = 0; k < length; ++k) sum[k] += weight * map[k];
    }
    for (Index k = 0; k < length; ++k) out[begin + k] = static_cast<float>(sum[k]);
  }
}

}  // namespace

Map weighted_sum(const std::vector<MapView>& maps, const Vector& weights) {
  Map result = blank_map(std::ssize(std::ranges::max(maps, {}, &MapView::size)));
  parallel_blocks(std::ssize(result), [&](Index begin, Index end) {
    sum_run(maps, weights.data(), begin, end, result.data());
  });
  return result;
}

void Stack::add(Modes channel, double signal_response, Pixels map) {
  modes.push_back(std::move(channel));
  if (!pixels.empty()) pixels.push_back(std::move(map));
  response.conservativeResize(size() + 1);
  to_uk.conservativeResize(size());
  response[size() - 1] = signal_response;
  to_uk[size() - 1] = 1;
}

void Stack::keep(int channels) {
  modes.resize(channels);
  pixels.resize(std::min(channels, count(pixels)));
  response.conservativeResize(channels);
  to_uk.conservativeResize(channels);
}

void Stack::subtract_signal(MapView signal) {
  pixels.clear();
  for (int i = 0; i < size(); ++i)
    array(modes[i]) -= static_cast<float>(response[i]) * array(signal);
}

std::vector<std::pair<Pixels, double>> Stack::channel_maps() const {
  const auto held = [&](int i) { return !pixels.empty() && !pixels[i].empty(); };
  std::vector<MapView> wanted;
  for (int i = 0; i < size(); ++i) {
    if (!held(i)) wanted.emplace_back(modes[i]);
  }
  std::vector<Map> made;
  if (!wanted.empty()) made = grid->synthesise(Spin::kZero, wanted, *basis, all_pass(basis->lmax));
  std::vector<std::pair<Pixels, double>> result;
  for (int i = 0, next = 0; i < size(); ++i)
    result.emplace_back(held(i) ? pixels[i] : Pixels(std::move(made[next++])),
                        held(i) ? to_uk[i] : 1);
  return result;
}

Modes Stack::combine(const Vector& weights) const { return weighted_sum(views(modes), weights); }

Map Stack::to_map(Modes combination, const Vector& finest) const {
  if (leaky) purify(*this, {&combination, 1});
  // Cosines up to the grid's lmax miss nothing.
  const std::vector<Pixels>& exact = pixels.empty() ? matched : pixels;
  if (exact.empty() || !grid->curved()) return grid->to_map(combination, *basis);
  Vector weights = Vector::Zero(size());
  std::vector<MapView> maps(size());
  for (int i = 0; i < std::min<Index>(count(exact), finest.size()); ++i) {
    maps[i] = exact[i].values;
    if (!maps[i].empty()) weights[i] = finest[i];
  }
  const Modes direct = combine(weights);
  array(combination) -= array(direct);
  const Map difference = grid->to_map(combination, *basis);
  Map map = weighted_sum(maps, weights.cwiseProduct(to_uk));
  array(map) += array(difference);
  return map;
}

bool ready_as_pixels(const Sky& sky, Field field) {
  return field == Field::kT && sky.lmax == 0 && sky.taper_width == 0 && shares_pixels(sky) &&
         std::ranges::all_of(sky.channels, [&](const Channel& channel) {
           return channel.beam == *sky.beam && channel.transfer.empty() &&
                  !frames_differ(channel.frame, output_frame(sky));
         });
}

Beam default_beam(const Sky& sky, bool widest) {
  std::vector<Beam> beams;
  for (const Channel& channel : sky.channels) {
    if (!channel.is_template) beams.push_back(channel.beam);
  }
  if (beams.empty()) refuse("every channel is a template");
  std::ranges::sort(beams, {}, &Beam::fwhm_arcmin);
  return widest ? beams.back() : beams[beams.size() / 2];
}

std::vector<Stack> make_stacks(Sky sky, const StackOptions& options) {
  const bool as_pixels = ready_as_pixels(sky, options.field);
  Gathering all = gather(sky, options, choose_lmax(sky, as_pixels));
  const int n = count(sky.channels);
  std::vector<Stack> stacks(options.field == Field::kT ? 1 : 2);
  for (int i = 0; i < n && as_pixels; ++i) stacks[0].pixels.push_back(all.channels[i].planes[0]);
  const bool aliases = options.field == Field::kT && options.steps().exact_pixels &&
                       sky.lmax == 0 && all.grid->curved() && sky.taper_width == 0 &&
                       all.basis->lmax == all.grid->lmax();
  for (int i = 0; i < n && aliases && !as_pixels; ++i) {
    if (all.channels[i].beam != all.beam || all.channels[i].planes.empty()) continue;
    stacks[0].matched.resize(n);
    stacks[0].matched[i] = all.channels[i].planes[0];
  }
  if (!as_pixels || options.need_modes) {
    analyse_channels(all, options);
    for (Gathered& channel : all.channels) {
      for (int k = 0; k < count(stacks); ++k)
        stacks[k].modes.push_back(std::move(channel.modes[k]));
    }
  }
  const Map weight = fit_weight(sky, all, !as_pixels);
  for (Stack& stack : stacks) {
    for (const Gathered& channel : all.channels) stack.covered.push_back(channel.covered);
    stack.grid = all.grid;
    stack.basis = all.basis;
    stack.response = options.response;
    stack.observed = all.observed;
    stack.weight = weight;
    stack.to_uk.resize(n);
    for (int i = 0; i < n; ++i) stack.to_uk[i] = sky.channels[i].to_uk;
    if (as_pixels) {
      stack.beam = sky.beam->window(all.grid->lmax());
      for (int i = 0; i < count(stack.modes); ++i)
        array(stack.modes[i]) *= static_cast<float>(stack.to_uk[i]);
      continue;
    }
    const Window roll = roll_off(sky, all, options);
    match_beams(stack, sky, all, options, roll);
    if (options.field == Field::kB && &stack == &stacks[1] && !stack.observed.empty()) {
      stack.leaky = options.preparation != nullptr && options.preparation->purify == Purify::kSum;
      if (!stack.leaky) purify(stack, stack.modes);
    }
    stack.beam = sky.beam->window(all.basis->lmax);
    for (int ell = 0; ell < count(roll); ++ell) stack.beam[ell] *= roll[ell];
  }
  return stacks;
}

}  // namespace skysift
