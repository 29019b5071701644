#include "calibrate/checkpoint.h"

#include <array>

#include "base/fail.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "calibrate/statistics_file.h"

namespace octile {
namespace {

std::string key_of_taps(const Graph& graph, std::span<const TapRequest> requests, const KeepLimits& keep) {
  std::uint64_t taps = keep.most;
  for (const TapRequest& request : requests)
    taps = hash_text(
        text("{} {} {}", graph.value(request.value).name(), request.histogram, request.channel_axis.value_or(99)),
        taps);
  return text("taps {:x}", taps);
}

}  // namespace

Checkpoint::Checkpoint(std::filesystem::path path, const Graph& graph, const PeekedSource& source,
                       std::span<const TapRequest> requests, const KeepLimits& keep)
    : path_(std::move(path)), data_(source.fingerprint()), taps_(key_of_taps(graph, requests, keep)) {
  // A reader has no identity but its length and its first sample.
  if (data_.empty()) data_ = text("{} from {:x}", source.chosen().value_or(0), hash_sample(source.first()));
}

bool Checkpoint::has_taps(const std::filesystem::path& path, const Graph& graph, std::span<const TapRequest> requests,
                          const KeepLimits& keep) {
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable) &&
         decode_statistics(MappedFile(path).text(), utf8(path)).items.contains(key_of_taps(graph, requests, keep));
}

void Checkpoint::save(const StatisticsData& statistics, Monitor& monitor) const {
  monitor.files()->require_unchanged();
  platform::trim_heap();  // so that a long run peaks no higher than one too short for a checkpoint
  try {
    write_file(path_, encode_statistics(statistics, std::array{data_, taps_}));
  } catch (const Error& error) {
    monitor.warn(text("this run cannot be resumed: {}", error.what()));
  }
}

StatisticsData Checkpoint::restore(StatisticsData fresh, Monitor& monitor) const {
  std::error_code unreadable;
  if (!std::filesystem::exists(path_, unreadable)) {
    monitor.warn(text("there is no checkpoint '{}', so calibration starts from the first sample", utf8(path_)));
    return fresh;
  }
  StatisticsData saved = decode_statistics(MappedFile(path_).text(), utf8(path_));
  const char* other = saved.model != fresh.model                   ? "another model"
                      : saved.preprocessing != fresh.preprocessing ? "other preprocessing"
                      : !saved.items.contains(data_)               ? "other data"
                      : !saved.items.contains(taps_)               ? "other options"
                                                                   : nullptr;
  if (other != nullptr)
    fail_input("the checkpoint '{}' was made with {}. Run without --resume to start again", utf8(path_), other);
  saved.items.erase(taps_);
  if (saved.items.contains("")) saved.items.erase(data_);
  monitor.note(text("resumed after {}", counted(saved.samples, "sample")));
  return saved;
}

}  // namespace octile
