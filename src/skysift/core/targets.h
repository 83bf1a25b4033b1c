#pragma once

// The instruction sets that Highway compiles for. One for each width of register is enough, and
// arrays of vectors need a known width. Arm keeps HWY_NEON_WITHOUT_AES.
#define HWY_DISABLED_TARGETS                                                                       \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | \
   HWY_NEON | HWY_NEON_BF16 | HWY_RVV)
