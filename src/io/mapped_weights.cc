#include "io/mapped_weights.h"

#include <fstream>
#include <optional>
#include <set>

#include "base/files.h"
#include "io/wire.h"
#include "octile/error.h"

namespace octile {
namespace {

// Weights up to this size in all are copied to memory.
constexpr std::uint64_t kMostCopiedBytes = 4'000'000;
constexpr std::uint64_t kCopyAlignment = 64;

/// Calls `visit` with each constant, and each attribute that is a tensor.
template <typename AnyGraph, typename Visit>
void for_each_tensor(AnyGraph& graph, Visit visit) {
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    if (graph.value(id).is_constant()) visit(graph.value(id).constant);
  }
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) {
    if (!graph.node(id).alive()) continue;
    for (auto& attribute : graph.node(id).attributes) {
      if (auto* tensor = std::get_if<Tensor>(&attribute.second)) visit(*tensor);
    }
  }
}

struct CopiedWeights {
  TemporaryFolder folder;
  std::optional<MappedFile> file;
};

/// Streams the weights, so that they never take up memory.
void move_to_temporary_file(const std::vector<Tensor*>& weights) {
  const auto copy = std::make_shared<CopiedWeights>();
  const std::filesystem::path path = copy->folder.path() / "weights";
  std::ofstream stream(path, std::ios::binary);
  std::vector<std::uint64_t> offsets;
  std::uint64_t size = 0;
  for (const Tensor* weight : weights) {
    for (; size % kCopyAlignment != 0; ++size) stream.put('\0');
    offsets.push_back(size);
    wire::stream(*weight, [&](std::string_view piece) { stream.write(piece.data(), std::ssize(piece)); });
    size += weight->bytes().size();
  }
  stream.close();
  if (!stream) return;
  const MappedFile& file = copy->file.emplace(path);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    *weights[i] = Tensor(weights[i]->type(), weights[i]->shape(), file.bytes().data() + offsets[i], copy,
                         std::make_shared<const FileSlice>(FileSlice{file.watch()->path(), offsets[i]}));
  }
}

}  // namespace

std::vector<std::shared_ptr<FileWatch>> files_behind(const Graph& graph) {
  std::set<std::shared_ptr<FileWatch>> files;
  for_each_tensor(graph, [&](const Tensor& tensor) { files.insert(FileWatch::behind(tensor.bytes().data())); });
  files.erase(nullptr);
  return {files.begin(), files.end()};
}

void require_unchanged(const Graph& graph) { FileLoan(files_behind(graph)).require_unchanged(); }

void detach_tensors(std::vector<Tensor*> tensors, std::string_view what) {
  std::set<std::shared_ptr<FileWatch>> files;
  std::uint64_t bytes = 0;
  std::erase_if(tensors, [](const Tensor* tensor) { return !FileWatch::behind(tensor->bytes().data()); });
  for (const Tensor* tensor : tensors) {
    files.insert(FileWatch::behind(tensor->bytes().data()));
    bytes += tensor->bytes().size();
  }
  if (bytes <= kMostCopiedBytes) {
    for (Tensor* tensor : tensors) *tensor = Tensor::copy_of(tensor->type(), tensor->shape(), tensor->bytes());
  } else {
    try {
      move_to_temporary_file(tensors);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they stay mapped, and saving checks their files
    }
  }
  for (const auto& file : files) file->require_unchanged(what);
}

void detach_weights(Graph& graph) {
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    Value& value = graph.value(id);
    if (value.uses().empty() && !value.is_output()) value.constant = {};  // never written, so not worth a copy
  }
  std::vector<Tensor*> weights;
  for_each_tensor(graph, [&](Tensor& tensor) { weights.push_back(&tensor); });
  detach_tensors(std::move(weights), "the model");
}

}  // namespace octile
