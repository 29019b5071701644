#include "data/memory.h"

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"

namespace octile {

SampleRoom::SampleRoom(const Options& options)
    : bytes_(options.max_memory ? *options.max_memory / 2 : platform::available_memory()),
      stated_(options.max_memory.has_value()) {}

void SampleRoom::require(std::uint64_t needed, std::string_view subject, std::string_view remedy) const {
  if (needed <= bytes_) return;
  if (!stated_) {
    fail_limit("{} needs about {} of memory, and only {} is free. Free some, or {}", subject, size_text(needed),
               size_text(bytes_), remedy);
  }
  fail_limit("{} needs about {} of memory, and a sample may take half of --max-memory, {}. Raise it, or {}", subject,
             size_text(needed), size_text(bytes_), remedy);
}

DecodingGate::Turn::Turn(DecodingGate& gate, std::uint64_t bytes) : gate_(gate), bytes_(bytes) {
  std::unique_lock lock(gate.mutex_);
  gate.freed_.wait(lock, [&] { return gate.taken_ == 0 || gate.taken_ + bytes <= gate.shared_; });
  gate.taken_ += bytes;
}

DecodingGate::Turn::~Turn() {
  const std::lock_guard lock(gate_.mutex_);
  gate_.taken_ -= bytes_;
  gate_.freed_.notify_all();
}

}  // namespace octile
