#include "io/survey.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "io/fields.h"
#include "io/limits.h"
#include "io/wire.h"

namespace octile {
namespace {

struct Format {
  std::size_t offset;
  std::string_view magic, what, remedy;
};

constexpr std::string_view kFromTorch = "Export it with torch.onnx.export";
constexpr std::string_view kFromSource = "Give the ONNX model that it was made from";
constexpr std::array<Format, 12> kOtherFormats = {{
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch or Keras checkpoint", "Unpack it, or export it to ONNX"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", kFromTorch},
    {0, "\x80\x04", "a Python pickle, such as a PyTorch checkpoint", kFromTorch},
    {0, "version https://git-lfs", "a Git LFS pointer", "Fetch the model with 'git lfs pull'"},
    {0, "<?xml", "XML, such as an OpenVINO model", kFromSource},
    {0, "<net ", "XML, such as an OpenVINO model", kFromSource},
    {0, "<!DOCTYPE", "a web page", "Download the raw file"},
    {0, "\x1f\x8b", "a gzip archive", "Unpack it"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", "Export it to ONNX"},
    {0, "GGUF", "a GGUF model", "Export the original model to ONNX"},
    {4, "TFL3", "a TensorFlow Lite model", "Convert it with tf2onnx"},
    {4, "ORTM", "in ONNX Runtime's own format", kFromSource},
}};

class Survey {
 public:
  explicit Survey(const ModelMessage& model) : model_(model) {}

  std::size_t count(const Views& nodes, int depth) {
    if (depth > kMostNesting) fail_too_deep(model_.facts.label);
    std::size_t total = nodes.size();
    for (const std::string_view message : nodes) {
      if (total > kMostNodes) break;
      total += count_inside(split_node(message), depth + 1);
    }
    if (total > kMostNodes) fail_too_many_nodes(model_.facts.label);
    return total;
  }

  Views names;

 private:
  std::size_t count_inside(const NodeMessage& node, int depth) {
    if (!node.name.empty()) names.push_back(node.name);
    std::size_t total = 0;
    for (const std::string_view attribute : node.attributes) {
      const wire::Field body = wire::find(attribute, field::attribute::kGraph);
      if (body.number != 0) total += count(split_graph(body.bytes).nodes, depth);
    }
    const FunctionMessage* function = model_.callee(node);
    if (function == nullptr) return total;
    if (!sizes_.contains(function)) sizes_.emplace(function, count(function->nodes, depth));
    return total + sizes_.at(function);
  }

  const ModelMessage& model_;
  std::map<const FunctionMessage*, std::size_t> sizes_;
};

}  // namespace

void refuse_other_formats(std::string_view bytes, const std::string& label) {
  if (bytes.empty()) fail_input("'{}' is empty. Download or export the model again", label);
  for (const Format& format : kOtherFormats) {
    if (bytes.size() > format.offset && bytes.substr(format.offset).starts_with(format.magic)) {
      fail_input("'{}' is not an ONNX model: it is {}. {}", label, format.what, format.remedy);
    }
  }
  if (bytes.size() > kMostMessageBytes) {
    fail_limit("'{}' has {}, and one ONNX file can hold {}. Save the model with external data", label,
               size_text(bytes.size()), size_text(kMostMessageBytes));
  }
}

Views survey_nodes(const ModelMessage& model) {
  Survey survey(model);
  const Views nodes = split_graph(model.graph).nodes;
  survey.names.reserve(std::min(nodes.size(), kMostNodes));
  survey.count(nodes, 0);
  return std::move(survey.names);
}

void fail_too_many_nodes(const std::string& label) {
  fail_limit("'{}' has more than {} nodes, which is the limit. Split the model", label, kMostNodes);
}

void fail_too_deep(const std::string& label) {
  fail_limit("'{}' nests bodies or functions more than {} deep, or a function calls itself. Export it flatter", label,
             kMostNesting);
}

}  // namespace octile
