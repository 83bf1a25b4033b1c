#pragma once

#include "skysift/core/record.h"
#include "skysift/linear/cut_modes.h"
#include "skysift/linear/sources.h"

namespace skysift {

/// The weights of one band, or of one region.
struct BandWeights {
  std::optional<Rings> cells;  ///< where on the sky each column holds; none for wedges of modes
  Matrix weights;              ///< channels x cells; one column if they are the same everywhere
  Vector mean;                 ///< over the cells; 0 for a channel that is left out
  Json findings = {};          ///< any that the fit has to add to the band's
};

/// All that an ILC fitted: a frozen, exactly linear map from a sky's channels to an estimate.
struct Solution {
  IlcOptions options;
  BandChoice choice;
  Json instrument;                               ///< the grid, beam and channels that it is for
  std::vector<Bandpass> bandpasses;              ///< of the channels that are not templates
  std::vector<std::vector<BandWeights>> fields;  ///< T, or E and B; a field not needed is empty
  Map regions;                                   ///< each pixel's, for that domain
  Json findings;                                 ///< mean weights and sensitivities, by band
  std::optional<Sources> sources;
  Preparation preparation;
  std::array<std::optional<CutModes>, 2> cut_modes;  ///< by field

  /// Refuses a sky on which these weights would not give the target, or not keep their nulls.
  void require_suited(const Sky& sky) const;

  /// The mean response of each band (or region) to a unit amplitude of any spectrum.
  std::vector<double> response(const Spectrum& spectrum) const;

  Record to_record() const;
  static Solution from_record(const Record& record);
};

/// What weights and models depend on: the output's grid and beam, and the channels.
Json describe_instrument(const Sky& sky);

/// Refuses an instrument that differs from the one that `owner` was made for, in any of `keys`.
void require_instrument(const Json& made_for, const Json& given,
                        const std::vector<std::string>& keys, std::string_view owner);

}  // namespace skysift
