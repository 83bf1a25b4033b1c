// Highway compiles this file, with the -inl.h headers, once for each instruction set.
#include "skysift/grid/harmonics/kernels.h"

#include "skysift/core/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "skysift/grid/harmonics/kernels.cpp"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

#include "skysift/grid/harmonics/legendre-inl.h"
#include "skysift/grid/harmonics/ring_fft-inl.h"

namespace skysift::harmonics::HWY_NAMESPACE {

Kernels compiled() {
  return {modes_to_waves, waves_to_pixels, pixels_to_waves, add_waves_to_modes};
}

}  // namespace skysift::harmonics::HWY_NAMESPACE

#if HWY_ONCE
namespace skysift::harmonics {

HWY_EXPORT(compiled);

Kernels kernels() { return HWY_DYNAMIC_DISPATCH(compiled)(); }

}  // namespace skysift::harmonics
#endif
