// Statistics as values and files.

#include <algorithm>
#include <charconv>

#include "api/statistics_state.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "calibrate/ranges.h"
#include "calibrate/statistics_file.h"
#include "options/check.h"

namespace octile {
namespace {

constexpr std::string_view kShardsOf = "shards of ";

Statistics holding(StatisticsData data) {
  return Statistics(std::make_shared<const StatisticsState>(StatisticsState{.data = std::move(data)}));
}

StatisticsData read_file(const std::filesystem::path& path) {
  return decode_statistics(MappedFile(path).text(), utf8(path));
}

Range range_of(const ValueStatistics& value, Method method, const RangeSettings& settings) {
  const Range extremes = value.sketch.extremes();
  const bool is_constant = value.calls == 0;
  if (method == Method::automatic || !needs_histogram(method) || is_constant) return extremes;
  const Range chosen = choose_range(value.sketch, method, settings);
  return {std::clamp(chosen.low, extremes.low, extremes.high), std::clamp(chosen.high, extremes.low, extremes.high)};
}

}  // namespace

Statistics Statistics::load(const std::filesystem::path& path) { return holding(read_file(path)); }

Statistics Statistics::from_bytes(std::string_view bytes) { return holding(decode_statistics(bytes, "the bytes")); }

void Statistics::save(const std::filesystem::path& path) const {
  if (state_->files) state_->files->check_not_input("the output", path);
  check_writable(path);
  write_file(path, bytes());
}

std::string Statistics::bytes() const { return encode_statistics(state_->data); }

std::size_t Statistics::samples() const { return state_->data.samples; }

const std::string& Statistics::model() const { return state_->data.model; }

const std::string& Statistics::preprocessing() const { return state_->data.preprocessing; }

std::map<std::string, TensorCounts> Statistics::counts() const {
  std::map<std::string, TensorCounts> all;
  for (const auto& [name, value] : state_->data.values)
    all[name] = {value.sketch.count(), value.sketch.zeros(), value.sketch.non_finite()};
  return all;
}

std::map<std::string, Range> Statistics::ranges(const RangeRule& rule, const Control& control) const {
  const Options options{.method = rule.method, .percentile = rule.percentile};
  check_options(options, Command::table);
  RangeSettings settings{.symmetric = rule.symmetric};
  settings.percentile = rule.percentile.value_or(settings.percentile);

  std::map<std::string, Range> all;
  std::vector<std::pair<const ValueStatistics*, Range*>> pending;
  for (const auto& [name, value] : state_->data.values) {
    if (value.calls > 0 || value.sketch.count() > 0) pending.emplace_back(&value, &all[name]);
  }
  Monitor monitor(control);
  Stage stage(monitor, "Choosing ranges", pending.size(), "tensor");
  for (const auto& [value, range] : pending) {
    *range = range_of(*value, rule.method, settings);
    stage.advance();
  }
  return all;
}

Statistics merge(std::span<const Statistics> parts, const Control& control) {
  if (parts.empty()) fail_input("there are no statistics to merge. Give at least one part");
  const Monitor monitor(control);
  StatisticsData all;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    monitor.check();
    merge_statistics(all, parts[i].state().data, text("part {}", i), kStoredSamples);
  }
  return holding(std::move(all));
}

Statistics merge_files(std::span<const std::filesystem::path> files, const Control& control) {
  if (files.empty()) fail_input("there are no statistics to merge. Give at least one file");
  Monitor monitor(control);
  StatisticsData all;
  {
    Stage stage(monitor, "Merging", files.size(), "file");
    for (const std::filesystem::path& file : files) {
      merge_statistics(all, read_file(file), utf8(file), kStoredSamples);
      stage.advance();
    }
  }
  warn_of_missing_shards(all, monitor);
  return holding(std::move(all));
}

void mark_shard(StatisticsData& statistics, const std::string& source, std::size_t chosen, Shard shard) {
  std::vector<std::size_t>& ranks = statistics.items[text("{}{} in {}", kShardsOf, chosen, source)];
  for (std::size_t rank = shard.index; rank < chosen; rank += std::min(shard.count, chosen)) ranks.push_back(rank);
}

void warn_of_missing_shards(const StatisticsData& statistics, Monitor& monitor) {
  // By size and not by source, since each machine's copy of the data may have a fingerprint of its own.
  std::map<std::size_t, std::size_t> held;
  for (const auto& [key, ranks] : statistics.items) {
    if (!key.starts_with(kShardsOf)) continue;
    std::size_t chosen = 0;
    std::from_chars(key.data() + kShardsOf.size(), key.data() + key.size(), chosen);
    if (chosen > 0) held[chosen] += ranks.size();
  }
  for (const auto& [chosen, count] : held) {
    if (count % chosen == 0) continue;
    monitor.warn(text("shards are missing: these hold {} of the {} that were dealt out", count % chosen,
                      counted(chosen, "sample")));
  }
}

}  // namespace octile
