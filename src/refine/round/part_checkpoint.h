#pragma once

// What a walk in parts has done so far, on disk. The checkpoint's own file holds what the next part reads, and a folder
// beside it holds one file for each rounded weight.

#include <chrono>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "octile/inputs.h"
#include "plan/draft.h"

namespace octile {

struct WalkState {
  std::size_t parts_done = 0;
  std::vector<Sample> samples;  ///< each holds what the parts still to come read
  std::vector<ChannelEdit> input_edits;
  std::vector<float> gains;  ///< by node: how much noise in its output harms the model
};

/// Removes the weights of the checkpoint at `path`, and their folder unless something else is in it.
void remove_saved_weights(const std::filesystem::path& path);

class PartCheckpoint {
 public:
  /// `model` is the float model's fingerprint, and `settings` is whatever else than the formats decides the codes.
  PartCheckpoint(std::filesystem::path path, std::string model, const std::string& settings, const Draft& draft,
                 const std::vector<Sample>& samples);

  /// Does nothing if the last save was only a moment ago.
  void save_if_due(const WalkState& state, Draft& draft, Monitor& monitor);
  /// Warns if there is no checkpoint, and throws if it is of another run.
  void restore(WalkState& state, Draft& draft, Monitor& monitor);

 private:
  using Clock = std::chrono::steady_clock;

  void save(const WalkState& state, Draft& draft);

  std::filesystem::path path_;
  std::string model_;
  std::uint64_t data_ = 0, options_ = 0;
  std::map<std::string, std::uint64_t> saved_;  // the hash of each weight's file, by its name
  Clock::time_point next_save_;
};

}  // namespace octile
