#pragma once

#include "skysift/core/record.h"
#include "skysift/grid/pixels.h"
#include "skysift/sky/sky.h"

namespace skysift {

/// A set of pixels, as the first of each run and the one after its last.
struct Runs {
  Runs() = default;
  explicit Runs(const Flags& flags);

  bool empty() const { return edges.empty(); }
  Index size() const;  ///< in pixels

  /// Calls `visit(first, length)` for each run.
  template <class Visit>
  void visit(Visit visit) const {
    for (size_t i = 0; i < edges.size(); i += 2)
      visit(static_cast<Index>(edges[i]), static_cast<Index>(edges[i + 1] - edges[i]));
  }

  /// Both refuse runs that do not fit a map of this size.
  void require_within(Index size) const;
  Flags flags(Index size) const;

  std::vector<double> edges;
};

/// The steps that weights were fitted with. Those from earlier releases lack some, and must be
/// applied without them.
struct Steps {
  bool frozen = true;         ///< gaps and donors are the fitted sky's, and beams are checked
  bool image_windows = true;  ///< an image's pixel window differs along its axes
  bool shared_fill = true;    ///< holes that all channels share get the same CMB in each
  bool exact_pixels = true;   ///< channels at the output's beam reach it with no aliasing
  bool capped_gain = true;    ///< E and B in top hats are never much amplified
  bool own_dipoles = true;    ///< how dipoles were fitted decides whether their weights vary
  bool flat_strips = true;    ///< see `unroll_strip`
  bool local_modes = true;    ///< see `with_local_modes`

  /// None of them, as in format version 1.
  static Steps none() { return {false, false, false, false, false, false, false, false}; }
};

/// Where B is purified on a cut sky. One sum costs a fraction of all the channels, but whatever
/// else looks at those, as a network does, needs each of them pure.
enum class Purify { kChannels, kSum };

/// Every choice that is made from a sky's data or masks before any weight is applied. Once these
/// are fixed, the way from the channels to the stacks is exactly linear, so they are saved.
struct Preparation {
  std::vector<Runs> gaps;  ///< of each channel, on its own grid: the pixels that are not data
  Runs painted;            ///< on the output's grid: bright sources to paint over
  Runs levelled;           ///< the same: where monopoles and dipoles are fitted; empty for none

  // Gathering chooses these channels, if they are not yet set.
  std::vector<int> donors;  ///< fill the gaps of the others, best first
  int anchor = -1;          ///< lends the CMB to holes that all share
  int uncut = -1;           ///< lends it to the Fourier modes that others must do without

  Steps steps;
  Purify purify = Purify::kChannels;

  void store(Record& record) const;
  static Preparation from_record(const Record& record);
};

/// The pixels that T, or either of Q and U, lacks.
Flags missing_in(const std::vector<MapView>& planes);

/// Finds a sky's footprints. With `levels`, its monopoles and dipoles will be set aside.
Preparation prepare(const Sky& sky, Field field, bool levels);

/// Gives a sky the preparation's gaps and sources. Refuses one that lacks data which it counts on.
void impose(const Preparation& preparation, Sky& sky, Field field);

}  // namespace skysift
