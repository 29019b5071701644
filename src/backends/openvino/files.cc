// Models on their way into OpenVINO, and its IR on the way out.

#include <cerrno>
#include <cstring>
#include <fstream>

#include "backends/openvino/api.h"
#include "backends/openvino/backend.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "graph/convert.h"
#include "io/onnx.h"
#include "runtime/python_child.h"

namespace octile {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr double kIrSeconds = 3600;

/// Unlike an AtomicFile, never flushed to disk: it is read back at once and removed.
class ScratchFile {
 public:
  explicit ScratchFile(const std::filesystem::path& path) : path_(path), stream_(path, std::ios::binary) {}

  /// Returns where the bytes start.
  std::uint64_t append_aligned(std::span<const std::byte> bytes) {
    for (; size_ % kAlignment != 0; ++size_) stream_.put('\0');
    stream_.write(reinterpret_cast<const char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
    size_ += bytes.size();
    return size_ - bytes.size();
  }

  void close() {
    stream_.close();
    if (stream_) return;
    fail_limit("cannot write '{}': {}. Point TMPDIR at a place with more room", utf8(path_), std::strerror(errno));
  }

 private:
  std::filesystem::path path_;
  std::ofstream stream_;
  std::uint64_t size_ = 0;
};

/// Initializers, and the contents of Constant nodes.
std::vector<Tensor*> weights_of(Graph& graph) {
  std::vector<Tensor*> weights;
  for (ValueId id = 0; static_cast<std::size_t>(id) < graph.value_limit(); ++id) {
    Value& value = graph.value(id);
    if (value.uses().empty() && !value.is_output()) value.constant = {};
    weights.push_back(&value.constant);
  }
  for (NodeId id = 0; static_cast<std::size_t>(id) < graph.node_limit(); ++id) {
    Node& node = graph.node(id);
    if (node.alive() && node.find<Tensor>("value")) weights.push_back(&std::get<Tensor>(node.attributes["value"]));
  }
  std::erase_if(weights, [](const Tensor* weight) { return bits_of(weight->type()) == 0 || weight->size() == 0; });
  return weights;
}

/// A copy whose weights are all mapped from `path`.
Graph with_weights_in(const std::filesystem::path& path, Graph graph) {
  std::vector<std::pair<Tensor*, std::uint64_t>> offsets;
  ScratchFile file(path);
  for (Tensor* weight : weights_of(graph)) {
    offsets.emplace_back(weight, file.append_aligned(weight->bytes()));
    release_mapped(*weight);
  }
  file.close();
  const auto mapping = std::make_shared<const MappedFile>(path);
  for (const auto& [weight, offset] : offsets) {
    *weight = Tensor(weight->type(), weight->shape(), mapping->bytes().data() + offset, mapping,
                     std::make_shared<const FileSlice>(FileSlice{path, offset}));
  }
  return graph;
}

void run_ir_script(std::vector<std::string> arguments, const Monitor& monitor) {
  constexpr int kMissingPackage = 3;
  const std::filesystem::path python = default_python();
  const platform::ProcessResult result = run_python({.interpreter = python,
                                                     .script = "backends/openvino/write_ir.py",
                                                     .arguments = std::move(arguments),
                                                     .seconds = kIrSeconds,
                                                     .stop = monitor.stop_token()});
  if (result.succeeded()) return;
  using End = platform::ProcessResult::End;
  if (result.end == End::not_started || (result.end == End::exited && result.code == kMissingPackage)) {
    fail_input(
        "an .xml output needs OpenVINO's Python package, and '{}' fails: {}. Run `pip install openvino`, name another "
        "Python in OCTILE_PYTHON, or write .onnx, which OpenVINO also reads",
        utf8(python), last_words(result, 1));
  }
  fail_input("OpenVINO cannot convert the model to IR: {}", openvino::plain_message(last_words(result, 12)));
}

void copy_into(AtomicFile& file, const std::filesystem::path& source, const Monitor& monitor) {
  std::ifstream stream(source, std::ios::binary);
  if (!stream) fail_internal("OpenVINO did not write '{}'", utf8(source.filename()));
  std::string chunk(std::size_t{1} << 20, '\0');
  while (stream.read(chunk.data(), static_cast<std::streamsize>(chunk.size())).gcount() > 0) {
    monitor.check();
    file.write(std::string_view(chunk).substr(0, static_cast<std::size_t>(stream.gcount())));
  }
  file.finish();
}

}  // namespace

std::filesystem::path openvino::write_mappable_model(const Graph& graph, const std::filesystem::path& folder) {
  const std::filesystem::path place = std::filesystem::canonical(folder);
  const LoadableModel model = serialise_for_runtime(with_weights_in(place / "weights", graph), true);
  if (!model.in_memory.empty()) fail_internal("weight '{}' was not written for OpenVINO", model.in_memory[0].first);
  ScratchFile file(place / "model.onnx");
  file.append_aligned(std::as_bytes(std::span(model.bytes)));
  file.close();
  return place / "model.onnx";
}

std::vector<std::filesystem::path> OpenVinoBackend::files_of(const std::filesystem::path& path) const {
  if (runtime_of_file(path) == nullptr) return Backend::files_of(path);
  return {path, std::filesystem::path(path).replace_extension(".bin")};
}

void OpenVinoBackend::check_output(const std::filesystem::path& path, Monitor& monitor) const {
  if (runtime_of_file(path) != nullptr) run_ir_script({}, monitor);
}

void OpenVinoBackend::save(const Artifact& artifact, const std::filesystem::path& path, Monitor& monitor) const {
  if (runtime_of_file(path) == nullptr) return Backend::save(artifact, path, monitor);
  const std::vector<std::filesystem::path> files = files_of(path);
  for (const std::filesystem::path& file : files) {
    if (std::filesystem::is_directory(file)) fail_input("cannot write '{}': it is a folder", utf8(file));
  }
  AtomicFile topology(files[0]), weights(files[1]);
  const TemporaryFolder folder;
  const std::filesystem::path model = openvino::write_mappable_model(artifact.graph, folder.path());
  run_ir_script({utf8(model), utf8(folder.path() / "model.xml")}, monitor);
  copy_into(topology, folder.path() / "model.xml", monitor);
  copy_into(weights, folder.path() / "model.bin", monitor);
  weights.commit();
  topology.commit();
}

}  // namespace octile
