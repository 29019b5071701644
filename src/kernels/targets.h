#pragma once

// The instruction sets that kernels are compiled for: SSE2, AVX2 and AVX-512 on x86, and NEON on Arm. The others add
// nothing that these loops use, and each would add its share of build time. Include this before any Highway header.

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                                                                       \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON_BF16 | HWY_ALL_SVE | \
   HWY_RVV)
#endif
