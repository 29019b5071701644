#include <charconv>

#include "job.h"
#include "octile/error.h"
#include "octile/inspect.h"
#include "printing.h"

namespace octile::cli {
namespace {

int depth_of(const std::string& word) {
  int depth = 0;
  const auto [last, failure] = std::from_chars(word.data(), word.data() + word.size(), depth);
  if (failure == std::errc() && last == word.data() + word.size()) return depth;
  throw Error(ErrorKind::input, "--depth: expected a whole number, not '" + word + "'");
}

void run_draw(Job& job) {
  const std::filesystem::path model = job.path("MODEL");
  const std::filesystem::path output = job.output().empty() ? model.stem().concat(".svg") : job.output();
  DrawOptions options{.around = job.word("--around")};
  if (job.has("--around") && options.around.empty()) throw Error(ErrorKind::input, "--around: expected a name");
  if (job.has("--depth")) options.depth = depth_of(job.word("--depth"));
  job.begin_writing();
  draw(model, output, options, job.control());
  job.summarise("Saved " + utf8(output), "{\"output\": " + json_string(utf8(output)) + "}");
}

Subcommand describe_draw() {
  return {.name = "draw",
          .summary = "Draw a model with its quantizers, whole or around one node.",
          .example = "draw model.int8.onnx --around /layer1/0/Add -o block.svg",
          .rank = 30,
          .parameters = {{"MODEL", "", "An ONNX model, from any tool."},
                         output_parameter("Where to save the drawing: .svg, or .dot for Graphviz. Default: the "
                                          "model's name with .svg, in the current folder."),
                         {"--around", "NAME", "Draw only the neighbours of this node or tensor."},
                         {"--depth", "N", "How many links from it to go. Default: 3."}},
          .run = run_draw};
}

const Registration kDrawCommand(describe_draw);

}  // namespace
}  // namespace octile::cli
