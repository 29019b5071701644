#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "graph/graph.h"
#include "io/limits.h"
#include "octile/inputs.h"

namespace octile {

/// Reads a model as it is, with large weights mapped rather than copied. Constant nodes stay nodes, local functions
/// are inlined, initializers stop being inputs, and missing or repeated names are made unique. Its files go into
/// the monitor's record, and its nodes pass `check_nodes`.
Graph read_onnx(const ModelSource& source, Monitor& monitor);

/// Atomic, and streams the weights. A model of more than `most_bytes` keeps them in `path` + ".data".
void write_onnx(const Graph& graph, const std::filesystem::path& path, Monitor& monitor,
                std::uint64_t most_bytes = kMostMessageBytes);

/// Whether `write_onnx` would write that second file.
bool needs_data_file(const Graph& graph);

/// The whole model in one message. Throws over 2 GB.
std::string serialise(const Graph& graph);

/// The bytes that `write_onnx` would write, but for the length of a data file's name.
std::uint64_t stored_size(const Graph& graph);

/// A model for a runtime to load without a second copy of its weights.
struct LoadableModel {
  std::string bytes;             ///< large weights are marked external in it
  std::filesystem::path folder;  ///< external locations are relative to this; empty if none is in a file
  std::vector<std::pair<std::string, Tensor>> in_memory;  ///< external weights of the main graph that no file holds
};

/// With `from_files`, large weights mapped from files in one folder point there; all other large weights of the main
/// graph are listed in `in_memory`, aligned.
LoadableModel serialise_for_runtime(const Graph& graph, bool from_files);

/// Fills in the types and shapes of values as far as they can be known. Never fails for an unknown operator or size.
void infer_shapes(Graph& graph);

/// By input: whether the node takes float16 there. Nothing if it cannot write float16 in place of float32.
std::optional<std::vector<bool>> float16_inputs(const Graph& graph, const Node& node);

/// The IR version that the model is written with.
std::int64_t ir_version_of(const Graph& graph);

/// A hash of the structure and the weights, in hex. It ignores the path, the metadata and where weights are stored.
std::string fingerprint(const Graph& graph);

/// Throws an input error if ONNX's checker rejects the model.
void check_model(const Graph& graph);

}  // namespace octile
