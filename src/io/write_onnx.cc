#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "graph/convert.h"
#include "io/encode.h"
#include "io/mapped_weights.h"
#include "io/onnx.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

/// A model's message, and the tensors of its data file if it needs one.
struct Layout {
  wire::Message model;
  std::vector<std::pair<std::uint64_t, Tensor>> external;  // by offset
  std::uint64_t data_bytes = 0;
};

void require_one_message(const Graph& graph, const wire::Message& model) {
  if (model.size() <= kMostMessageBytes) return;
  fail_limit("'{}' needs {} in one message, and ONNX allows {}. Work with it as a file with external data",
             graph.facts.label, size_text(model.size()), size_text(kMostMessageBytes));
}

Layout lay_out(const Graph& graph, const std::string& data_name, std::uint64_t most_bytes) {
  Layout layout{.model = encode_model(graph)};
  if (layout.model.size() <= most_bytes) return layout;
  layout.model = encode_model(graph, [&](const Tensor& tensor, const std::string&) {
    // Windows maps files from multiples of 64 KiB, which is worth the gap only before a big tensor.
    const std::uint64_t alignment = tensor.bytes().size() >= (1U << 20) ? 65536 : 4096;
    const std::uint64_t offset = (layout.data_bytes + alignment - 1) / alignment * alignment;
    layout.external.emplace_back(offset, tensor);
    layout.data_bytes = offset + tensor.bytes().size();
    return ExternalPlace{data_name, offset};
  });
  require_one_message(graph, layout.model);
  return layout;
}

auto sink_of(AtomicFile& file, Monitor& monitor) {
  return [&file, &monitor](std::string_view piece) {
    monitor.check();
    file.write(piece);
  };
}

void write_data(const Layout& layout, AtomicFile& file, Monitor& monitor) {
  std::uint64_t written = 0;
  for (const auto& [offset, tensor] : layout.external) {
    file.write(std::string(offset - written, '\0'));
    wire::stream(tensor, sink_of(file, monitor));
    written = offset + tensor.bytes().size();
  }
  file.finish();
}

/// The folder whose files hold most of the graph's mapped weights. Empty if the runtime should map none.
fs::path main_folder(const Graph& graph) {
  std::map<fs::path, std::uint64_t> by_file, by_folder;
  const auto count = [&](const Tensor* tensor) {
    if (tensor != nullptr && tensor->origin() != nullptr) by_file[tensor->origin()->file] += tensor->bytes().size();
  };
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) count(graph.constant(id));
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) {
    if (graph.node(id).alive()) count(graph.node(id).find<Tensor>("value"));
  }
  for (const auto& [file, bytes] : by_file) {
    // ONNX Runtime will not read a body's weights from a file that has hard links, as those of some caches do.
    std::error_code unknown;
    if (graph.block_limit() > 1 && fs::hard_link_count(file, unknown) > 1 && !unknown) return {};
    by_folder[file.parent_path()] += bytes;
  }
  if (by_folder.empty()) return {};
  return std::ranges::max_element(by_folder, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace

void write_onnx(const Graph& graph, const fs::path& path, Monitor& monitor, std::uint64_t most_bytes) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) fail_input("cannot write '{}': it is a folder. Name a file", utf8(path));
  const fs::path data_path = fs::path(path) += ".data";
  const Layout layout = lay_out(graph, utf8(data_path.filename()), most_bytes);
  AtomicFile model(path);
  layout.model.stream(sink_of(model, monitor));
  model.finish();
  std::optional<AtomicFile> data;
  if (!layout.external.empty()) write_data(layout, data.emplace(data_path), monitor);
  require_unchanged(graph);
  if (data) data->commit();
  model.commit();
}

bool needs_data_file(const Graph& graph) { return encode_model(graph).size() > kMostMessageBytes; }

std::string serialise(const Graph& graph) {
  const wire::Message model = encode_model(graph);
  require_one_message(graph, model);
  std::string bytes = model.str();
  require_unchanged(graph);
  return bytes;
}

std::uint64_t stored_size(const Graph& graph) {
  const Layout layout = lay_out(graph, "model.onnx.data", kMostMessageBytes);
  return layout.model.size() + layout.data_bytes;
}

LoadableModel serialise_for_runtime(const Graph& graph, bool from_files) {
  LoadableModel loadable;
  const fs::path folder = from_files ? main_folder(graph) : fs::path();
  const auto place = [&](const Tensor& tensor, const std::string& initializer) -> std::optional<ExternalPlace> {
    if (const FileSlice* origin = tensor.origin(); origin != nullptr && origin->file.parent_path() == folder) {
      loadable.folder = folder;
      return ExternalPlace{utf8(origin->file.filename()), origin->offset};
    }
    if (initializer.empty()) return std::nullopt;
    loadable.in_memory.emplace_back(initializer, converted(tensor, tensor.type()));
    return ExternalPlace{"in_memory", 0};
  };
  const wire::Message model = encode_model(graph, place);
  require_one_message(graph, model);
  loadable.bytes = model.str();
  return loadable;
}

}  // namespace octile
