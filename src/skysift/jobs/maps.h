#pragma once

#include <functional>

#include "skysift/jobs/inputs.h"
#include "skysift/jobs/provenance.h"
#include "skysift/sky/estimate.h"

namespace skysift {

/// The files of a job that makes maps. An empty path is not used.
struct MapFiles {
  std::vector<Path> inputs;  ///< patch sets and skies
  Path output;               ///< a folder if there are several inputs, or if it is one already
  Path save_weights;
  Path weights;
  Path alm;

  bool to_folder() const;

  /// Refuses a combination that makes no sense.
  void check() const;
};

/// A way to turn one sky into a map: an ILC, or a network.
struct MapMethod {
  Field field = Field::kT;  ///< of a sky; a patch set's maps are scalar already
  Json settings;            ///< recorded in each output
  std::vector<Path> files;  ///< that the method reads

  /// Separates a sky, with `saved` weights if they are given. Fills `fitted`, if that is given,
  /// with the weights to save.
  std::function<Estimate(Sky sky, PatchNumber patch, const Record* saved, Record* fitted)> separate;

  Reading reading = Reading::kField;

  /// Optional: is shown each set before weights are fitted to its patches.
  std::function<void(const PatchSet& set)> preview = {};
};

/// Runs a method from files to files, shared among threads and processes.
///
/// Outputs in a folder take their inputs' names, and record the inputs' sizes and times. Those
/// that are up to date are skipped, so a failed run can be started again. A sky or patch that is
/// refused does not stop the others: the refusals are thrown together at the end.
void make_maps(const MapFiles& files, const MapMethod& method);

}  // namespace skysift
