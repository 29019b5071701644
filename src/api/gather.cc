#include "api/gather.h"

#include <algorithm>

#include "api/provider.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "calibrate/statistics_file.h"

namespace octile {
namespace {

StatisticsData read_statistics(const std::filesystem::path& path) {
  return decode_statistics(MappedFile(path).text(), utf8(path));
}

/// Statistics of one calibration pass, saved in mid-run. It is good only for the same model, data, preprocessing and
/// taps.
class Checkpoint {
 public:
  Checkpoint(Job& job, const PeekedSource& source, std::span<const TapRequest> requests, const KeepLimits& keep)
      : job_(job), path_(job.options.checkpoint) {
    std::uint64_t taps = keep.most;
    for (const TapRequest& request : requests) {
      taps = hash_text(text("{} {} {}", job.graph().value(request.value).name(), request.histogram,
                            request.channel_axis.value_or(99)),
                       taps);
    }
    // A reader has no identity but its length and its first sample.
    key_ = source.fingerprint().empty() ? text("{} from {:x}", source.chosen().value_or(0), hash_sample(source.first()))
                                        : source.fingerprint();
    taps_ = text("taps {:x}", taps);
  }

  void save(StatisticsData& statistics) const {
    job_.monitor.files()->require_unchanged();
    // The data's identity and the taps ride along as two sources with no items.
    statistics.items[key_];
    statistics.items[taps_];
    platform::trim_heap();  // so that a long run peaks no higher than one too short for a checkpoint
    try {
      write_file(path_, encode_statistics(statistics));
    } catch (const Error& error) {
      job_.monitor.warn(text("this run cannot be resumed: {}", error.what()));
    }
    forget_marks(statistics);
  }

  void restore(StatisticsData& fresh) const {
    std::error_code unreadable;
    if (!std::filesystem::exists(path_, unreadable)) {
      return job_.monitor.warn(
          text("there is no checkpoint '{}', so calibration starts from the first sample", utf8(path_)));
    }
    StatisticsData saved = read_statistics(path_);
    const char* other = saved.model != fresh.model                   ? "another model"
                        : saved.preprocessing != fresh.preprocessing ? "other preprocessing"
                        : !saved.items.contains(key_)                ? "other data"
                        : !saved.items.contains(taps_)               ? "other options"
                                                                     : nullptr;
    if (other != nullptr)
      fail_input("the checkpoint '{}' was made with {}. Run without --resume to start again", utf8(path_), other);
    forget_marks(saved);
    job_.monitor.note(text("resumed after {}", counted(saved.samples, "sample")));
    fresh = std::move(saved);
  }

 private:
  void forget_marks(StatisticsData& statistics) const {
    statistics.items.erase(taps_);
    if (statistics.items.contains("")) statistics.items.erase(key_);
  }

  Job& job_;
  std::filesystem::path path_;
  std::string key_, taps_;
};

StatisticsData stored_statistics(Job& job) {
  StatisticsData all;
  for (const std::filesystem::path& path : job.options.stats) {
    StatisticsData part = read_statistics(path);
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
  std::size_t samples = 0;
  while (const std::optional<Item> item = source.next()) {
    const std::vector<Sample> feeds = item->load();
    for (const Sample& feed : feeds) keeper.offer(feed);
    if (!feeds.empty()) samples += item->samples;
    stage.advance(item->samples);
  }
  if (statistics.samples == 0) statistics.samples = samples;
}

double bytes_of(const Sample& sample) {
  double bytes = 1;
  for (const auto& entry : sample) bytes += static_cast<double>(entry.second.bytes().size());
  return bytes;
}

/// The workers were chosen for the first sample, but where shapes are open a later one may be far larger.
bool runs_alone(const Job& job, double growth, const Item& item, const Sample& feed) {
  const auto workers = static_cast<std::uint64_t>(job.resources.workers);
  const std::uint64_t room = workers * job.needs.each_worker + job.resources.spare / 2;
  const std::uint64_t share = room / workers;
  // Attention grows with the square of a length, and nothing common grows faster.
  if (growth <= 1 || growth * growth * static_cast<double>(job.needs.each_worker) <= static_cast<double>(share))
    return false;
  const std::uint64_t needed = estimate_memory(job.graph(), &feed, 0).each_worker;
  if (needed > workers * job.needs.each_worker + job.resources.spare) {
    fail_limit("{} needs about {} of memory, far more than the first sample. Raise --max-memory, or leave it out",
               item.label, size_text(job.needs.fixed + needed));
  }
  return needed > share;
}

void calibrate(Job& job, PeekedSource& source, std::span<const TapRequest> requests, KeepLimits keep,
               StatisticsData& statistics) {
  PassSettings settings{job.resources, keep, source.fingerprint()};
  settings.resources.session.provider = usable_provider(job.options.provider, job.monitor);
  const Checkpoint checkpoint(job, source, requests, keep);
  if (job.options.resume) checkpoint.restore(statistics);
  if (!job.options.checkpoint.empty()) settings.checkpoint = [&] { checkpoint.save(statistics); };
  settings.runs_alone = [&job, first = bytes_of(source.first())](const Item& item, const Sample& feed) {
    return runs_alone(job, bytes_of(feed) / first, item, feed);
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

}  // namespace

Gathered gather(Job& job, const Data& data, std::span<const TapRequest> requests, KeepLimits keep) {
  const Options options = job.data_options();
  const std::string preprocessing = describe_preprocessing(options);
  Gathered gathered{stored_statistics(job)};
  StatisticsData& statistics = gathered.statistics;
  check_same_preprocessing(job, statistics, preprocessing, !data.empty());
  if (data.empty()) {
    gathered.synthetic = statistics.kept.empty();
    if (gathered.synthetic && options.no_verify) return gathered;
    if (gathered.synthetic) statistics.kept.push_back({.sample = synthetic_sample(job.graph(), options, 0)});
    job.fit_in_memory(&statistics.kept.front().sample, 0);
    job.check_preparation(statistics.kept.front().sample);
    return gathered;
  }

  PeekedSource source(open_source(data, job.graph(), options, job.monitor, &job.original), job.monitor);
  job.fit_in_memory(&source.first(), statistics_bytes(requests));
  keep.bytes = std::min(keep.bytes, job.resources.spare / 2);
  job.check_preparation(source.first());
  if (options.stats.empty()) {
    statistics.model = job.fingerprint();
    statistics.preprocessing = preprocessing;
  }
  if (options.stats.empty() && !requests.empty()) {
    calibrate(job, source, requests, keep, statistics);
  } else {
    keep_samples(source, keep, statistics, job.monitor);
  }
  if (options.stats.empty()) gathered.available = source.available();
  return gathered;
}

}  // namespace octile
