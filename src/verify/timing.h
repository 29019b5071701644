#pragma once

// How fast two models are on their runtime, as it loads them by default. docs/verdict.md gives the account.

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "data/tokens/decoder.h"
#include "octile/report.h"
#include "verify/laps.h"

namespace octile {

struct TimingSettings {
  int threads = 1;                     ///< that the models are loaded with
  double seconds = 0;                  ///< for each model, beyond the runs that fidelity needs
  std::string float_type = "float32";  ///< as Backend::default_float_type
};

/// Such as "1x3x224x224". Empty inputs, such as a decoder's cache, and repeated sizes are left out.
std::string sizes_of(const Graph& model, const Sample& sample);

bool same_shapes(const Sample& one, const Sample& other);

/// One thread times a small model most steadily. A large one would take too long so.
int threads_for_timing(double products, int allowed);

/// A model to time. An empty one stands for a result in which nothing was quantized.
struct Contestant {
  std::function<std::unique_ptr<LoadedModel>(Floats)> load;
  std::unique_ptr<LoadedModel> loaded;  ///< if that was done already
  Floats loaded_with = Floats::float32;
};

/// Times a float model and its quantized form. It never holds more loaded models than it is given at once.
class Timer {
 public:
  enum Side : std::uint8_t { kFloat32, kFloatByDefault, kQuantized };

  /// The models are timed on `sample`, and a decoder on one step after it too.
  Timer(const Graph& model, Sample sample, TimingSettings settings, Monitor& monitor, Clocks clocks = system_clocks());

  /// A run of the loaded model for fidelity. It counts if it is like the timed ones.
  std::vector<Tensor> run(Side side, const Contestant& contestant, const Sample& sample);

  /// For models that do not fit in memory together.
  void time_float(Contestant floats);
  /// This and `time_both` give the quantized model as it was timed.
  std::unique_ptr<LoadedModel> time_quantized(Contestant quantized);
  /// In turns, so that a change in the machine's speed hits both alike.
  std::unique_ptr<LoadedModel> time_both(Contestant floats, Contestant quantized);

  /// A quantized model that was never timed is taken for the float model itself, and gets its time.
  void report(Verification& verification) const;
  /// Whether the runtime computes floats in a narrower type unless told not to.
  bool narrows() const { return settings_.float_type != "float32"; }

 private:
  struct Turn {
    Side side;
    const LoadedModel* model;
  };
  using LapsBySide = std::array<std::vector<Lap>, 3>;

  bool is_as_by_default(const Contestant& contestant) const;
  std::unique_ptr<LoadedModel> by_default(Contestant contestant) const;
  void time_float(Contestant floats, const LoadedModel* quantized);
  void take_turns(const std::vector<Turn>& turns);
  void run_rounds(const std::vector<Turn>& turns, const Sample& sample, int attempt, LapsBySide& laps);

  Sample sample_;
  std::string sizes_;
  std::optional<DecodingStep> step_;
  TimingSettings settings_;
  Monitor& monitor_;
  Clocks clocks_;
  LapsBySide laps_, step_laps_;
  bool cores_were_taken_ = false;
};

}  // namespace octile
