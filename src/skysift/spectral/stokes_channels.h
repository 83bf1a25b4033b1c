#pragma once

#include "skysift/linear/prepared_sky.h"
#include "skysift/spectral/fields.h"

namespace skysift {

/// How many channels a fit of the spectra has to work with. There are none unless the sky has Q and
/// U, the target is the CMB, and nothing is deprojected that a fit could undo.
int fittable_channels(const PreparedSky& sky);

/// The largest multipole at which the spectra are fitted.
int fit_lmax(const Stack& stack);

/// A grid and basis that just hold those scales.
Space fit_space(const Stack& stack);

/// E and B of each channel less the reference map. The fits see only these.
Fields signal_free_channels(const PreparedSky& sky, const Space& space);

/// A layer of the stack, which is 1 if it is empty, on another grid.
Eigen::ArrayXf laid_on_grid(const Stack& stack, const Map& layer, const Grid& grid);

/// E and B of some Q and U on a fit's grid, as the sky's own stacks would hold them.
std::array<std::vector<Modes>, 2> as_stack_modes(const PreparedSky& sky, const Space& space,
                                                 Fields stokes);

}  // namespace skysift
