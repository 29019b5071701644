#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "data/model_inputs.h"
#include "data/plausibility.h"

namespace octile {

/// Looks at every sample of a source, and then says what is wrong with the data as a whole. Safe to use from many
/// threads. What it says does not depend on the order of the samples.
class DataWatch {
 public:
  /// `original` is the model as the user gave it, whose first layer tells the scale of its images.
  DataWatch(const ModelInputs& inputs, const Graph& original);

  /// A sample with the fed inputs.
  void see(const Sample& sample);
  void see_unreadable(std::size_t position, const std::string& label, const std::string& cause);
  /// Warns. Throws an input error if most of the `chosen` samples were unreadable.
  void report(std::size_t chosen, Monitor& monitor);

 private:
  struct Input {
    std::string name;
    bool should_vary = false;
    std::optional<PixelScale> scale;

    Census extremes;
    std::optional<std::uint64_t> hash;  ///< of one of its tensors
    bool varies = false;                ///< between samples
    bool flat = true;                   ///< each sample is one value, repeated
  };

  std::vector<std::string> unreadable_groups() const;
  void warn_of_sameness(Monitor& monitor);

  std::mutex mutex_;
  std::vector<Input> inputs_;
  std::vector<std::uint64_t> hashes_;
  std::map<std::size_t, std::pair<std::string, std::string>> unreadable_;  // a label and a cause, by position
};

}  // namespace octile
