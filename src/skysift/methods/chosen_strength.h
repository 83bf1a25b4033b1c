#pragma once

#include "skysift/methods/cells.h"

namespace skysift {

/// Removes as much of the spectra with `strength=auto` as serves a band's power spectrum.
///
/// Nulling a foreground trades its bias for noise. The signal-free maps, less their noise, show how
/// much of each spectrum there is. The strengths are those that give the band's power the least
/// squared bias plus variance. The change to the weights is signal-free, and is noted in `fitted`.
void choose_strengths(const Plan& plan, int band, const Sample& sky, const Sample& noise,
                      BandWeights& fitted);

/// The same for weights in cells. In the local domains, the strengths follow the sky.
void choose_strengths(const Plan& plan, int band, const CellData& data, BandWeights& fitted);

}  // namespace skysift
