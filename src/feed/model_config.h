#pragma once

// What the files beside a model say of it: config.json, generation_config.json and genai_config.json.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "base/monitor.h"
#include "data/tokens/token_inputs.h"

namespace octile {

/// How a decoder's tokens are chosen.
struct GenerationRules {
  std::optional<std::int64_t> start;      ///< the first token after an encoder
  std::optional<std::int64_t> beginning;  ///< the first token of a text
  std::vector<std::int64_t> ends;
  std::map<std::size_t, std::int64_t> forced;  ///< by position
  std::vector<std::int64_t> suppressed;
  std::vector<std::int64_t> suppressed_first;  ///< right after the forced ones
};

struct ModelConfig {
  std::filesystem::path folder;  ///< where its tokenizer and configs would be; empty for a model given as bytes
  CacheSizes cache;
  std::optional<std::int64_t> positions;  ///< the most tokens that the model takes
  GenerationRules generation;
};

/// Looks in the model's own folder, or in the one above the Hub's onnx/ folder. Any of the files may be absent.
ModelConfig config_beside(const std::filesystem::path& model, Monitor& monitor);

}  // namespace octile
