#pragma once

// Calibration on its own: statistics that can be saved, merged and reused, and the tables made from them.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/options.h"
#include "octile/plan.h"
#include "octile/run_files.h"

namespace octile {

struct StatisticsState;

struct TensorCounts {
  std::uint64_t finite = 0;
  std::uint64_t zeros = 0;
  std::uint64_t non_finite = 0;
};

/// How ranges are chosen from statistics.
struct RangeRule {
  Method method = Method::minmax;  ///< `automatic` means min-max
  std::optional<double> percentile;
  bool symmetric = false;  ///< choose for a grid that is centred on zero
};

/// What calibration learnt about a model's float tensors. It never changes, and copies are cheap.
class OCTILE_API Statistics {
 public:
  explicit Statistics(std::shared_ptr<const StatisticsState> state) : state_(std::move(state)) {}

  /// Both refuse other files, damaged ones and newer formats.
  static Statistics load(const std::filesystem::path& path);
  static Statistics from_bytes(std::string_view bytes);
  /// Atomic. Refuses to replace a file that the calibration read.
  void save(const std::filesystem::path& path) const;
  std::string bytes() const;

  std::size_t samples() const;
  /// The model's fingerprint.
  const std::string& model() const;
  /// As flags; empty if there was none.
  const std::string& preprocessing() const;
  std::map<std::string, TensorCounts> counts() const;
  /// For each tensor that was computed, a range within its extremes.
  std::map<std::string, Range> ranges(const RangeRule& rule = {}, const Control& control = {}) const;

  const StatisticsState& state() const { return *state_; }

 private:
  std::shared_ptr<const StatisticsState> state_;
};

OCTILE_API std::string to_text(const Statistics& statistics);
OCTILE_API std::string to_json(const Statistics& statistics);

/// Sketches every float tensor in one pass, for any target and any method. A shard may hold no samples.
OCTILE_API Statistics calibrate(const ModelSource& model, const Data& data, const Options& options = {},
                                const Control& control = {});

/// The part of calibration that a table needs.
struct TableScope {
  std::vector<std::string> operators;  ///< only the tensors that these read or write; empty for all
  bool histograms = true;              ///< min-max needs none
};

/// Faster than `calibrate`, and holds just the tensors of a table. Good for `ranges`, but not for quantizing.
OCTILE_API Statistics calibrate_for_table(const ModelSource& model, const Data& data, const TableScope& scope,
                                          const Options& options = {}, const Control& control = {});

/// Both refuse parts of different models or preprocessing, and parts that share samples of the same files.
OCTILE_API Statistics merge(std::span<const Statistics> parts, const Control& control = {});
/// Holds one file in memory at a time, and warns if shards are missing.
OCTILE_API Statistics merge_files(std::span<const std::filesystem::path> files, const Control& control = {});

/// Throws unless a file can be written at `path` without replacing one of `inputs`.
OCTILE_API void check_writable(const std::filesystem::path& path, std::span<const std::filesystem::path> inputs = {});

/// A range for each float tensor of a model, under its original name.
struct CalibrationTable {
  std::map<std::string, Range> ranges;
  Method method = Method::minmax;
  std::size_t samples = 0;
  std::vector<std::string> notes;
  std::shared_ptr<const RunFiles> files;   ///< what making it read, which `save_table` does not replace; may be null
  std::function<std::string()> encodings;  ///< AIMET's file, made on demand; only `make_table` sets it
};

OCTILE_API std::string to_text(const CalibrationTable& table);
OCTILE_API std::string to_json(const CalibrationTable& table);

/// From `data` or from `options.stats`.
OCTILE_API CalibrationTable make_table(const ModelSource& model, const Data& data, const Options& options = {},
                                       const Control& control = {});

struct TableOutput {
  /// "tensorrt" and "aimet" write one file. "onnxruntime" writes calibration.flatbuffers, .json and .cache into the
  /// folder `path`; or, if `path` has one of those endings, three files of its name.
  std::string format = "tensorrt";
  std::filesystem::path path;
  std::string header;  ///< TensorRT's first line, such as TRT-8601-MinMaxCalibration
};

/// Throws if the table could not be saved, or would replace one of `inputs`.
OCTILE_API void check_table_output(const TableOutput& output, std::span<const std::filesystem::path> inputs = {});
/// Writes all of the files or none, and gives their paths.
OCTILE_API std::vector<std::filesystem::path> save_table(const CalibrationTable& table, const TableOutput& output);

/// Declares that the process may hold another copy of ONNX Runtime, as Python does. The copies would corrupt each
/// other's execution providers, so calibrating on any but the CPU is then refused.
OCTILE_API void set_runtime_is_shared(bool shared);
/// Whether ONNX Runtime has one of these execution providers, as `Options::provider` lists them, before the CPU's.
OCTILE_API bool is_accelerator(const std::string& provider);

}  // namespace octile
