#pragma once

#include <optional>
#include <string>

namespace octile {

/// A decoder's time for one new token with a filled cache.
struct DecodingTime {
  double float_ms = 0;
  double quantized_ms = 0;
  int cached_tokens = 0;

  double speedup() const { return float_ms / quantized_ms; }
};

/// How two models were timed against each other.
struct Timing {
  int threads = 1;
  std::string inputs;  ///< the sizes of the timed sample, such as "1x3x224x224"
  int rounds = 0;
  double spread = 0;  ///< how far the speed-up varies between rounds, as a share of it
  bool noisy = false;
  std::string float_type = "float32";  ///< what the runtime computes the float model in by default
  std::optional<double> float32_ms;    ///< the float model held to float32, where that is not the default
  std::optional<DecodingTime> decoding;
  bool busy = false;  ///< other processes took the CPU, which makes the timing noisy whatever its spread
};

}  // namespace octile
