// Calibration tables: from a model to ranges, and from ranges to files.

#include "emit/tables/table.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <deque>

#include "api/gather.h"
#include "api/statistics_state.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "calibrate/ranges.h"
#include "emit/tables/aimet.h"
#include "options/check.h"
#include "plan/draft.h"
#include "plan/structure.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 3> kTrioEndings{".flatbuffers", ".json", ".cache"};

Statistics from_files(const ModelSource& model, Options options, const Control& control) {
  options.no_verify = true;  // nothing runs, so no sample is needed
  Job job(model, std::move(options), control, false);
  StatisticsData data = gather(job, {}, {}, {}).statistics;
  if (data.samples == 0) fail_input("the statistics hold no samples. Merge all of the shards first");
  warn_of_missing_shards(data, job.monitor);
  keep_table_tensors(job, {}, data);
  job.monitor.files()->require_unchanged();
  return Statistics(std::make_shared<const StatisticsState>(
      StatisticsState{std::move(data), {}, job.monitor.notes(), job.monitor.files()}));
}

Statistics from_data(const ModelSource& model, const Data& data, Options options, const Control& control) {
  const TableScope scope{.histograms = options.method != Method::automatic && needs_histogram(options.method)};
  options.method = Method::automatic;
  options.percentile.reset();
  return calibrate_for_table(model, data, scope, options, control);
}

/// The quantizers that the qnn target would give the model as it stands, with nothing folded or refined.
std::string encodings_for(const ModelSource& model, const Options& options, const Statistics& statistics,
                          Method method) {
  statistics.state().files->require_unchanged();
  Job job(model, {.target = "qnn", .threads = options.threads, .op_library = options.op_library}, {}, false);
  Draft draft = choose(job.graph(), job.target, {}, job.scopes);
  draft.ranges = statistics.ranges({method, options.percentile, false});
  complete_ranges(draft.graph, draft.ranges);
  spare_unlike_ranges(draft.graph, draft.ranges, draft.choices);
  measure_weights(draft, job.resources.threads, job.monitor);
  return aimet_encodings(make_plan(std::move(draft), job.target).plan, job.original);
}

void warn_of_unreached(const Statistics& statistics, const CalibrationTable& table, const Control& control) {
  std::vector<std::string> names;
  for (const auto& entry : statistics.state().data.values) {
    if (!table.ranges.contains(entry.first)) names.push_back(entry.first);
  }
  if (!names.empty()) Monitor(control).warn(text("the table leaves out {}, which no sample reached", listed(names)));
}

TensorRtHeader header_of(const std::string& line) {
  TensorRtHeader header;
  if (line.empty()) return header;
  const char* end = line.data() + line.size();
  const auto [next, error] = std::from_chars(line.starts_with("TRT-") ? line.data() + 4 : end, end, header.version);
  const std::string_view rest(next, end);
  if (error != std::errc() || rest.size() < 2 || rest.front() != '-' ||
      std::ranges::any_of(rest, [](char each) { return each <= ' '; })) {
    fail_input("--header must be TRT-VERSION-ALGORITHM, such as TRT-8601-EntropyCalibration2, not {:?}", line);
  }
  header.algorithm = rest.substr(1);
  return header;
}

/// The files of an output. A folder that is made for them goes again unless something is left in it.
class Destination {
 public:
  explicit Destination(const TableOutput& output) {
    if (output.path.empty()) fail_input("the table needs a path. Name one with -o");
    if (output.format == "tensorrt") {
      header_of(output.header);
      files = {output.path};
      return;
    }
    if (output.format != "onnxruntime" && output.format != "aimet")
      fail_input("--format must be tensorrt, onnxruntime or aimet, not '{}'", output.format);
    if (!output.header.empty()) fail_input("--header has no effect with --format {}; leave it out", output.format);
    if (output.format == "aimet") {
      files = {output.path};
      return;
    }
    std::error_code failure;
    const bool names_file =
        !fs::is_directory(output.path, failure) && std::ranges::count(kTrioEndings, utf8(output.path.extension())) > 0;
    fs::path file = names_file ? output.path : output.path / "calibration";
    for (const std::string_view ending : kTrioEndings) files.push_back(file.replace_extension(ending));
    if (names_file) return;
    if (fs::create_directory(output.path, failure)) made_ = output.path;
    if (failure) fail_input("cannot use '{}' as the folder for the table: {}", utf8(output.path), failure.message());
  }
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination() {
    std::error_code not_empty;
    if (!made_.empty()) fs::remove(made_, not_empty);
  }

  std::vector<fs::path> files;

 private:
  fs::path made_;
};

std::vector<std::string> contents_of(const CalibrationTable& table, const TableOutput& output) {
  if (output.format == "tensorrt") return {tensorrt_cache(table.ranges, header_of(output.header))};
  if (output.format == "aimet") {
    if (!table.encodings) fail_input("AIMET's encodings need the model's weights. Make the table from the model");
    return {table.encodings()};
  }
  return {onnxruntime_flatbuffers(table.ranges), onnxruntime_json(table.ranges, table.method),
          onnxruntime_text(table.ranges)};
}

}  // namespace

CalibrationTable make_table(const ModelSource& model, const Data& data, const Options& options,
                            const Control& control) {
  check_options(options, Command::table);
  if (data.empty() && options.stats.empty()) fail_input("a table needs samples. Give --data or --stats");
  if (!data.empty() && !options.stats.empty()) fail_input("--data has no effect on a table with --stats; keep one");
  check_options_for_data(options, !data.empty());
  const Statistics statistics =
      data.empty() ? from_files(model, options, control) : from_data(model, data, options, control);

  CalibrationTable table{.method = options.method == Method::automatic ? Method::minmax : options.method,
                         .samples = statistics.samples(),
                         .notes = statistics.state().notes,
                         .files = statistics.state().files};
  // Both runtimes put a table's ranges on a grid that is centred on zero.
  table.ranges = statistics.ranges({table.method, options.percentile, true}, control);
  if (const std::optional<std::size_t> available = statistics.state().available;
      !data.reader && available > table.samples)
    table.notes.push_back(text("the data holds {}", counted(*available, "sample")));
  table.encodings = [=, method = table.method] { return encodings_for(model, options, statistics, method); };
  warn_of_unreached(statistics, table, control);
  return table;
}

void add_table_output(RunFiles& files, const TableOutput& output) {
  const Destination destination(output);
  for (const fs::path& file : destination.files) files.add_output("-o", file);
}

void check_table_output(const TableOutput& output, std::span<const fs::path> inputs) {
  RunFiles files;
  for (const fs::path& input : inputs) files.add_input("one of its other files", input);
  add_table_output(files, output);
}

std::vector<fs::path> save_table(const CalibrationTable& table, const TableOutput& output) {
  check_table_output(output);
  const std::vector<std::string> contents = contents_of(table, output);
  const Destination destination(output);
  for (const fs::path& file : destination.files) {
    if (table.files) table.files->check_not_input("the table", file);
  }
  std::deque<AtomicFile> files;
  for (std::size_t i = 0; i < contents.size(); ++i) {
    files.emplace_back(destination.files[i]).write(contents[i]);
    files.back().finish();
  }
  for (AtomicFile& file : files) file.commit();
  return destination.files;
}

}  // namespace octile
