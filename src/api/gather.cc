#include "api/gather.h"

#include <algorithm>
#include <map>

#include "api/provider.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "calibrate/checkpoint.h"
#include "calibrate/sample_sizes.h"
#include "calibrate/statistics_file.h"
#include "io/sample_shapes.h"

namespace octile {
namespace {

StatisticsData stored_statistics(Job& job) {
  StatisticsData all;
  for (const std::filesystem::path& path : job.options.stats) {
    StatisticsData part = decode_statistics(MappedFile(path).text(), utf8(path));
    if (part.model != job.fingerprint()) {
      fail_input("'{}' holds the statistics of another model than '{}'. Make them with 'octile calibrate'", utf8(path),
                 job.original.facts.label);
    }
    merge_statistics(all, std::move(part), utf8(path));
  }
  return all;
}

void keep_samples(Source& source, KeepLimits keep, StatisticsData& statistics, Monitor& monitor) {
  Stage stage(monitor, "Reading samples", source.chosen().value_or(0), "sample");
  statistics.kept.clear();
  Keeper keeper(keep, statistics.kept);
  std::size_t samples = 0, offered = 0;
  while (const std::optional<Item> item = source.next()) {
    const std::vector<Sample> feeds = item->load();
    for (const Sample& feed : feeds) keeper.offer(feed);
    offered += feeds.size();
    if (!feeds.empty()) samples += item->samples;
    stage.advance(item->samples);
  }
  if (statistics.samples == 0)
    statistics.samples = std::max<std::size_t>(samples * statistics.kept.size() / offered, 1);
}

double bytes_of(const Sample& sample) {
  double bytes = 1;
  for (const auto& entry : sample) bytes += static_cast<double>(entry.second.bytes().size());
  return bytes;
}

using InputSizes = std::map<std::string, double>;

InputSizes sizes_of(const Sample& sample) {
  InputSizes sizes;
  for (const auto& [name, tensor] : sample) sizes[name] = static_cast<double>(tensor.bytes().size());
  return sizes;
}

/// An input that was empty at first is a cache, and filling it adds no more than the prompt itself needed.
double growth_from(const InputSizes& first, const Sample& sample) {
  double before = 1, after = 1;
  for (const auto& [name, bytes] : sizes_of(sample)) {
    const auto found = first.find(name);
    if (found == first.end() || found->second == 0) continue;
    before += found->second;
    after += bytes;
  }
  return after / before;
}

/// The workers were chosen for the first sample, but where shapes are open a later one may be far larger.
bool runs_alone(const Job& job, double growth, const Item& item, const Sample& feed) {
  const auto workers = static_cast<std::uint64_t>(job.resources.workers);
  const std::uint64_t room = workers * job.needs.each_worker + job.resources.spare / 2;
  const std::uint64_t share = room / workers;
  // Attention grows with the square of a length, and nothing common grows faster.
  if (growth <= 1 || growth * growth * static_cast<double>(job.needs.each_worker) <= static_cast<double>(share))
    return false;
  const Graph shaped = with_shapes_of(job.graph(), feed);
  // Where sizes are open, refuse only what cannot fit even if they grow no faster than the sample.
  const bool open = has_open_sizes(shaped);
  const std::uint64_t needed =
      std::max(estimate_memory(job.graph(), least_sizes(shaped)).each_worker,
               open ? static_cast<std::uint64_t>(growth * static_cast<double>(job.needs.each_worker)) : 0);
  if (needed > workers * job.needs.each_worker + job.resources.spare) {
    fail_limit("{} needs about {} of memory, far more than the first sample. Raise --max-memory, or leave it out",
               item.label, needed_text(job.needs.fixed + needed));
  }
  return open || needed > share;
}

void calibrate(Job& job, PeekedSource& source, std::span<const TapRequest> requests, KeepLimits keep,
               Gathered& gathered) {
  StatisticsData& statistics = gathered.statistics;
  PassSettings settings{job.resources, keep, source.fingerprint()};
  settings.resources.session.provider = gathered.provider;
  const Checkpoint checkpoint(job.options.checkpoint, job.graph(), source, requests, keep);
  if (job.options.resume) statistics = checkpoint.restore(std::move(statistics), job.monitor);
  if (!job.options.checkpoint.empty()) settings.checkpoint = [&] { checkpoint.save(statistics, job.monitor); };
  settings.runs_alone = [&job, first = sizes_of(source.first())](const Item& item, const Sample& feed) {
    return runs_alone(job, growth_from(first, feed), item, feed);
  };
  run_pass(job.graph(), requests, source, settings, statistics, job.monitor);
  platform::trim_heap();
}

void check_same_preprocessing(const Job& job, const StatisticsData& stored, const std::string& asked, bool has_data) {
  if (job.options.stats.empty() || stored.preprocessing == asked || (asked.empty() && !has_data)) return;
  const auto words = [](const std::string& description) { return description.empty() ? "none" : description; };
  fail_input("the statistics were made with other preprocessing ({}) than the options ask for ({}). Make them the same",
             words(stored.preprocessing), words(asked));
}

void admit(Job& job, const Sample& first, const Holdings& holdings) {
  job.fit_in_memory(&first, holdings);
  if (holdings.in_parts == 0 || (holdings.checks && !job.checks_in_parts)) job.check_preparation(first);
}

}  // namespace

Gathered gather(Job& job, const Data& data, std::span<const TapRequest> requests, KeepLimits keep, Holdings holdings) {
  const Options options = job.data_options();
  const std::string preprocessing = describe_preprocessing(options);
  Gathered gathered{stored_statistics(job)};
  StatisticsData& statistics = gathered.statistics;
  check_same_preprocessing(job, statistics, preprocessing, !data.empty());
  if (data.empty()) {
    gathered.synthetic = statistics.kept.empty();
    if (gathered.synthetic && options.no_verify) {
      if (holdings.in_parts > 0) job.fit_in_memory(nullptr, holdings);
      return gathered;
    }
    if (gathered.synthetic) statistics.kept.push_back({.sample = synthetic_sample(job.graph(), options, 0)});
    admit(job, statistics.kept.front().sample, holdings);
    return gathered;
  }

  PeekedSource source(open_source(data, job.graph(), options, job.monitor, &job.original), job.monitor);
  holdings.more += statistics_bytes(requests) + source.loading_bytes();
  admit(job, source.first(), holdings);
  const std::uint64_t usual_bytes = keep.bytes;
  keep.bytes = std::min(keep.bytes, job.resources.spare / 4);
  gathered.provider = usable_provider(options.provider, job.monitor);
  if (options.stats.empty()) {
    statistics.model = job.fingerprint();
    statistics.preprocessing = preprocessing;
  }
  if (options.stats.empty() && !requests.empty()) {
    calibrate(job, source, requests, keep, gathered);
  } else {
    keep_samples(source, keep, statistics, job.monitor);
  }
  const auto each = static_cast<std::uint64_t>(bytes_of(source.first()));
  const std::size_t wanted =
      std::min<std::uint64_t>({keep.most, usual_bytes / each, std::max(statistics.runs, source.chosen().value_or(0))});
  if (keep.bytes < usual_bytes && statistics.kept.size() < wanted && (statistics.kept.size() + 1) * each > keep.bytes)
    note_short_memory(text("only {} were kept to refine and check with", counted(statistics.kept.size(), "sample")),
                      job.monitor);
  for (const KeptSample& kept : statistics.kept)
    job.resources.spare -= std::min(job.resources.spare, static_cast<std::uint64_t>(bytes_of(kept.sample)));
  if (options.stats.empty()) gathered.available = source.available();
  return gathered;
}

}  // namespace octile
