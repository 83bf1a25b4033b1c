#pragma once

#include <string_view>

#include "skysift/physics/bandpass.h"

namespace skysift {

/// The factor that takes a map in `unit` to uK_CMB, integrated across the band.
///
/// Knows K_CMB (also K, and "K, thermodynamic"), K_RJ and Jy/sr, with prefixes. Jy/sr follow the
/// convention of IRAS and Planck: they are quoted at the nominal frequency for nu I_nu = constant.
double to_uk_cmb(std::string_view unit, const Bandpass& bandpass);

}  // namespace skysift
