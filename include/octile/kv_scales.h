#pragma once

// Scales for a quantized key-value cache, as onnxruntime-genai's model builder takes them.

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/options.h"

namespace octile {

struct KvScales {
  std::vector<int> layers;
  /// By layer, then by head and channel, or one for the whole tensor. They are for int8.
  std::vector<std::vector<float>> keys, values;
  std::size_t samples = 0;
  std::vector<std::string> notes;
};

/// Measures the keys and values that a float decoder makes of the data. `model` may be a folder with one decoder.
OCTILE_API KvScales kv_scales(const ModelSource& model, const Data& data, bool per_tensor = false,
                              const Options& options = {}, const Control& control = {});

/// Atomically writes the JSON for the builder's option `kv_cache_scale_file`.
OCTILE_API void save_kv_scales(const KvScales& scales, const std::filesystem::path& path);

}  // namespace octile
