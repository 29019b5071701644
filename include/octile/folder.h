#pragma once

// Model folders, as Optimum, onnxruntime-genai and the Hugging Face Hub lay them out.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "octile/compare.h"
#include "octile/evaluate.h"
#include "octile/inspect.h"
#include "octile/quantize.h"

namespace octile {

/// One ONNX model of a folder.
struct FolderFile {
  std::string name;    ///< from the folder, with forward slashes
  std::string role;    ///< "model", "encoder" or "decoder"
  std::string choice;  ///< the mode that octile chose for it, and why; empty where the user chose
  std::variant<Report, Preview, Evaluation, Comparison, Inspection> answer;
};

/// What a result's encoder and decoder write together, beside what the float ones write.
struct TranscriptCheck {
  std::string result;
  std::size_t samples = 0;
  bool held_out = false;                         ///< the samples steered nothing
  std::string unit;                              ///< "word", or "token" where there is no tokenizer
  std::size_t length = 0;                        ///< of the float models' texts, in that unit
  std::size_t errors = 0;                        ///< substitutions, insertions and deletions
  std::optional<double> float_ms, quantized_ms;  ///< for a sample, from its input to its last token
};

struct FolderReport {
  std::string folder;
  std::vector<FolderFile> files;
  std::vector<TranscriptCheck> transcripts;  ///< one for each result, where an encoder feeds a decoder
  std::string shortfall;                     ///< as in Evaluation
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

OCTILE_API std::string to_text(const FolderReport& report);
OCTILE_API std::string to_json(const FolderReport& report);

/// Is shown each file's result before the folder is written.
using ResultObserver = std::function<void(const std::string& name, const Result& result)>;

/// Quantizes each model, and writes a whole folder that the same loader opens, atomically. With `Mode::automatic`, each
/// file gets the mode that suits it. It replaces an existing folder only if octile wrote all that is in it.
OCTILE_API FolderReport quantize_folder(const std::filesystem::path& folder, const Data& data,
                                        const std::filesystem::path& output, const Options& options = {},
                                        const Control& control = {}, const ResultObserver& observe = {});
OCTILE_API FolderReport dry_run_folder(const std::filesystem::path& folder, bool has_data, const Options& options = {},
                                       const Control& control = {});

/// As `evaluate`, `compare` and `inspect`, for each model. Results must have the float folder's file names.
OCTILE_API FolderReport evaluate_folder(const std::filesystem::path& floats,
                                        const std::vector<std::filesystem::path>& results, const Data& data,
                                        const Options& options = {}, const Control& control = {});
OCTILE_API FolderReport compare_folder(const std::filesystem::path& floats, const std::filesystem::path& result,
                                       const Data& data, const Options& options = {}, const Control& control = {});
OCTILE_API FolderReport inspect_folder(const std::filesystem::path& folder, const InspectOptions& options = {},
                                       const Control& control = {});

/// The names of the models that those calls work on.
OCTILE_API std::vector<std::string> models_in(const std::filesystem::path& folder, const Control& control = {});

}  // namespace octile
