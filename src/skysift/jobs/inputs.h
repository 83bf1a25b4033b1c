#pragma once

#include "skysift/io/sky_file.h"
#include "skysift/sky/patch_set.h"

namespace skysift {

/// A patch's number in its set; none for a sky.
using PatchNumber = std::optional<Index>;

/// The field under which a patch's maps are separated. They are scalar already, so it is kT.
Field field_in_patches(Field asked);

/// A sky without its pixels' values.
SkyFile read_headers(const Path& input, Field field);

/// A second input that goes with the one being mapped: a sky, or a set with a patch for each.
class SkySource {
 public:
  SkySource(const Path& path, Field field, Reading reading = Reading::kField);

  const std::vector<Path>& files() const { return files_; }

  Sky sky(PatchNumber patch) const;

 private:
  std::shared_ptr<const PatchSet> set_;
  Sky sky_;
  std::vector<Path> files_;
};

/// Every file that a patch set or a sky is read from; the input itself is last.
std::vector<Path> files_of(const Path& input, Field field);

}  // namespace skysift
