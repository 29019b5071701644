#pragma once

#include <map>
#include <string>
#include <vector>

struct OrtSessionOptions;

namespace octile {

/// One of ONNX Runtime's execution providers.
struct Provider {
  std::string name;  ///< in full; empty for the CPU
  std::map<std::string, std::string> options;
};

std::vector<std::string> available_providers();
/// Throws if the provider does not load, or refuses an option.
void append_provider(OrtSessionOptions* session, const Provider& provider);

}  // namespace octile
