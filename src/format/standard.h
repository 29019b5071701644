#pragma once

// Formats whose type, blocks and scales a standard fixes. Each is one file, with one line in standard.cc.

#include <cstddef>
#include <optional>

#include "kernels/spacing.h"
#include "octile/options.h"

namespace octile {

/// Block scales as a model holds them: each is its entry, times `factor` if there is one.
struct StoredScales {
  Tensor entries;
  std::optional<float> factor;
};

struct StandardFormat {
  Weights name;
  DataType type;
  std::size_t block;
  Spacing scales;
  int scale_bits;
  /// `e8m0` says whether the target takes scales of that type.
  StoredScales (*store)(const Tensor& scales, bool e8m0);
};

StandardFormat nvfp4_format();
StandardFormat mxfp4_format();

/// Null if there is none.
const StandardFormat* standard_format(Weights name);
const StandardFormat* standard_format(DataType type, std::size_t block);

}  // namespace octile
