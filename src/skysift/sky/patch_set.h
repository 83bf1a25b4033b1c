#pragma once

#include <map>
#include <string>

#include "skysift/sky/sky.h"

namespace skysift {

/// A sky whose signal is known.
struct Patch {
  Sky sky;

  /// The true components at the output's beam, by the name of their spectrum: "cmb", "y".
  std::map<std::string, Map> truth;

  /// A map of which the foregrounds hold an unknown constant share, beside what the channels show;
  /// usually empty.
  Map hidden = {};

  /// The true map of a target; refuses if the patch lacks it.
  const Map& true_map(const Spectrum& target) const {
    const auto found = truth.find(target.name());
    if (found == truth.end()) refuse("the patch set holds no true '{}' map", target.name());
    return found->second;
  }
};

/// Patches with the same flat grid and channels, read or made one at a time, so that a set may be
/// larger than memory.
///
/// Each channel's `t` is the scalar map to separate, whichever field that is. Where it is an E or
/// B map, `q` and `u` may hold the maps that it came from, and `temperature` the T beside them.
class PatchSet {
 public:
  PatchSet() = default;
  PatchSet(const PatchSet&) = delete;
  PatchSet& operator=(const PatchSet&) = delete;
  virtual ~PatchSet() = default;

  /// The size of a set that is made as it is read, and in effect never repeats.
  static constexpr Index kEndless = 1'000'000'000;

  virtual Index size() const = 0;

  /// The same patch whenever it is asked for. Safe to call from several threads.
  virtual Patch patch(Index index) const = 0;
};

/// Which of E and B a patch's scalar maps are, if it has the Q and U to tell by; or else T.
/// Refuses if that is not the field `asked` for, unless T was.
Field scalar_field(const Sky& sky, Field asked);

}  // namespace skysift
