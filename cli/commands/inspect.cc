#include "octile/inspect.h"

#include <charconv>

#include "job.h"
#include "octile/error.h"
#include "octile/folder.h"

namespace octile::cli {
namespace {

/// "12", or "Q12" as the listing and the drawings have it.
std::size_t quantizer_number(const std::string& word) {
  std::size_t number = 0;
  const char* end = word.data() + word.size();
  const auto [last, failure] = std::from_chars(word.data() + (word.starts_with('Q') ? 1 : 0), end, number);
  if (failure == std::errc() && last == end) return number;
  throw Error(ErrorKind::input, "--quantizer: expected a number such as 12 or Q12, not '" + word + "'");
}

void run_inspect(Job& job) {
  for (const std::string flag : {"--at", "--target"}) {
    if (job.has(flag) && job.word(flag).empty()) throw Error(ErrorKind::input, flag + ": expected a name");
  }
  InspectOptions options{.at = job.word("--at"), .target = job.word("--target")};
  if (job.has("--quantizer")) options.quantizer = quantizer_number(job.word("--quantizer"));
  if (job.names_folder("MODEL")) return job.answer(inspect_folder(job.path("MODEL"), options, job.control()));
  job.answer(inspect(job.path("MODEL"), options, job.control()));
}

Subcommand describe_inspect() {
  return {.name = "inspect",
          .summary = "Show what is quantized in a model, what shares a scale, and why.",
          .example = "inspect model.int8.onnx --at /layer1/0/conv3/Conv_output_0",
          .rank = 10,
          .parameters = {{"MODEL", "", "A quantized ONNX model, from any tool, or a model folder."},
                         {"--at", "NAME", "Show only the quantizers at this tensor or node."},
                         {"--quantizer", "N", "Show only this quantizer and its sites."},
                         {"--target", "NAME",
                          "Check the model against the rules of a built-in target or a target file, and list what "
                          "will not fuse."}},
          .run = run_inspect};
}

const Registration kInspectCommand(describe_inspect);

}  // namespace
}  // namespace octile::cli
