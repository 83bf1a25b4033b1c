#pragma once

#include "skysift/simulate/scene.h"
#include "skysift/simulate/simulation.h"

namespace skysift {

/// The primary CMB, as Gaussian fields with the lensed spectra.
class Cmb {
 public:
  /// An empty table stands for the shipped one. There is no power beyond a table's ends.
  Cmb(const Canvas& canvas, const std::vector<CmbRow>& table);

  /// The modes of T, or of E and B, in uK.
  Planes draw(const Scene& scene) const;

 private:
  Filter tt_, ee_, bb_, te_, tensor_ee_, tensor_bb_;
};

/// The spectra of Planck 2018's best fit.
const std::vector<CmbRow>& shipped_table();

/// Their C_ell at every multipole, of T or of E and B, as the simulator draws them.
std::vector<Window> shipped_spectra(bool polarized, double r);

/// C_ell^TT from the shipped table's next row up.
double shipped_temperature_power(double ell);

/// The modes of the kinetic SZ effect, in uK: a Gaussian field.
Modes draw_ksz(const Scene& scene);

}  // namespace skysift
