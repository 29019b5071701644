#include <algorithm>
#include <iterator>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "calibrate/statistics_file.h"

namespace octile {
namespace {

std::string_view or_none(const std::string& preprocessing) {
  return preprocessing.empty() ? "none" : std::string_view(preprocessing);
}

void check_mergeable(const StatisticsData& into, const StatisticsData& other, const std::string& label) {
  if (other.model != into.model) {
    fail_input("'{}' holds statistics of another model. Calibrate every part with the same model file", label);
  }
  if (other.preprocessing != into.preprocessing) {
    fail_input("'{}' was calibrated with other preprocessing ({}) than the rest ({}). Use the same for every part",
               label, or_none(other.preprocessing), or_none(into.preprocessing));
  }
  for (const auto& [source, items] : other.items) {
    const auto known = into.items.find(source);
    if (source.empty() || known == into.items.end()) continue;
    std::vector<std::size_t> shared;
    std::ranges::set_intersection(known->second, items, std::back_inserter(shared));
    if (!shared.empty()) {
      fail_input(
          "'{}' would count {} twice, from number {} of its data. Give each file once, and each shard its own index",
          label, counted(shared.size(), "item"), shared.front());
    }
  }
}

void merge_value(ValueStatistics& into, ValueStatistics other) {
  const auto unseen = [](const ValueStatistics& value) {
    return value.calls == 0 && value.sketch.count() == 0 && value.sketch.non_finite() == 0;
  };
  if (unseen(other)) return;
  if (unseen(into)) {
    into = std::move(other);
    return;
  }
  into.calls += other.calls;
  into.sketch.merge(other.sketch);
  if (into.channels && other.channels) {
    into.channels->merge(*other.channels);
  } else {
    into.channels.reset();  // they would describe only some of the samples
  }
}

void merge_kept(std::vector<KeptSample>& into, std::vector<KeptSample> other, KeepLimits room) {
  const std::size_t longer = std::max(into.size(), other.size());
  std::ranges::move(other, std::back_inserter(into));
  std::ranges::stable_sort(into, {}, &KeptSample::hash);
  into.erase(std::ranges::unique(into, {}, &KeptSample::hash).begin(), into.end());
  std::size_t fitting = 0;
  for (std::uint64_t bytes = 0; fitting < std::min(into.size(), room.most); ++fitting) {
    for (const auto& entry : into[fitting].sample) bytes += entry.second.bytes().size();
    if (bytes > room.bytes) break;
  }
  into.resize(std::min(into.size(), std::max(longer, fitting)));
}

}  // namespace

void merge_statistics(StatisticsData& into, StatisticsData other, const std::string& label, KeepLimits room) {
  if (into.model.empty() && into.samples == 0 && into.values.empty()) {
    into = std::move(other);
    return;
  }
  check_mergeable(into, other, label);
  into.samples += other.samples;
  into.runs += other.runs;
  for (auto& [name, value] : other.values) {
    const auto [entry, added] = into.values.try_emplace(name);
    if (added) {
      entry->second = std::move(value);
    } else {
      merge_value(entry->second, std::move(value));
    }
  }
  for (const auto& [source, items] : other.items) {
    std::vector<std::size_t> all;
    std::ranges::set_union(into.items[source], items, std::back_inserter(all));
    into.items[source] = std::move(all);
  }
  merge_kept(into.kept, std::move(other.kept), room);
}

}  // namespace octile
