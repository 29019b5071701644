#pragma once

// The data's share of the memory limit.

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "octile/options.h"

namespace octile {

/// What one sample may take while it is read or invented: half of `max_memory`, or else all that is free.
class SampleRoom {
 public:
  /// No limit.
  SampleRoom() = default;
  explicit SampleRoom(const Options& options);

  std::uint64_t bytes() const { return bytes_; }
  /// Throws a limit error unless `needed` bytes fit. `subject` starts its sentence, and `remedy` ends it.
  void require(std::uint64_t needed, std::string_view subject, std::string_view remedy) const;

 private:
  std::uint64_t bytes_ = UINT64_MAX;
  bool stated_ = false;
};

/// Lets images be decoded together while they fit in `shared` bytes. One that is larger is decoded alone.
class DecodingGate {
 public:
  explicit DecodingGate(std::uint64_t shared) : shared_(shared) {}

  std::uint64_t shared() const { return shared_; }

  /// Waits for room, and holds it for as long as it lives.
  class Turn {
   public:
    Turn(DecodingGate& gate, std::uint64_t bytes);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    DecodingGate& gate_;
    std::uint64_t bytes_;
  };

 private:
  const std::uint64_t shared_;
  std::uint64_t taken_ = 0;
  std::mutex mutex_;
  std::condition_variable freed_;
};

}  // namespace octile
