#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "octile/tensor.h"

namespace octile {

/// An ONNX model: a file, or serialised bytes.
struct ModelSource {
  ModelSource(std::filesystem::path file) : path(std::move(file)) {}  // NOLINT(google-explicit-constructor)
  ModelSource(const std::string& file) : path(file) {}                // NOLINT(google-explicit-constructor)
  ModelSource(const char* file) : path(file) {}                       // NOLINT(google-explicit-constructor)
  static ModelSource from_bytes(std::string serialised) {
    ModelSource source{std::filesystem::path()};
    source.bytes = std::make_shared<const std::string>(std::move(serialised));
    return source;
  }

  std::filesystem::path path;
  std::shared_ptr<const std::string> bytes;
};

/// One feed, by input name, with the batch axis. The name may be empty when the model has one input left to feed.
using Sample = std::map<std::string, Tensor>;

/// Calibration data: a path, a reader, or (default-constructed) none.
struct Data {
  /// Returns nothing at the end. Called lazily, for one pass, from one thread at a time.
  using Reader = std::function<std::optional<Sample>()>;

  Data() = default;
  /// A folder of images or of .npz or .npy samples, a .npy or .npz stack, or a text file that lists samples.
  Data(std::filesystem::path where) : path(std::move(where)) {}  // NOLINT(google-explicit-constructor)
  Data(const std::string& where) : path(where) {}                // NOLINT(google-explicit-constructor)
  Data(const char* where) : path(where) {}                       // NOLINT(google-explicit-constructor)
  explicit Data(Reader read, std::optional<std::size_t> length = std::nullopt)
      : reader(std::move(read)), count(length) {}
  explicit Data(std::vector<Sample> samples) : count(samples.size()) {
    reader = [all = std::move(samples), next = std::size_t{0}]() mutable -> std::optional<Sample> {
      if (next == all.size()) return std::nullopt;
      return all[next++];
    };
  }

  bool empty() const { return path.empty() && !reader; }

  std::filesystem::path path;
  Reader reader;
  std::optional<std::size_t> count;  ///< of the reader's samples, if known
};

}  // namespace octile
