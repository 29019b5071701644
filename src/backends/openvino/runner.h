#pragma once

// OpenVINO's CPU plugin, loaded at run time. Failures are input errors in OpenVINO's words.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "graph/graph.h"
#include "runtime/session.h"

namespace octile {

bool openvino_available();
/// Such as "2025.4.1". Throws, with the remedy, if OpenVINO is not available.
std::string openvino_version();

/// A node of the graph that OpenVINO really runs, after its fusions.
struct LayerRun {
  std::string name;
  std::string type;       ///< such as "Convolution"
  std::string exec_type;  ///< the kernel, such as "brgconv_avx512_I8"
  double seconds = 0;     ///< for one run
  bool product = false;   ///< a convolution or a matrix product
  bool integer = false;   ///< a product that runs in 8-bit integers
};

/// Computes in float32 where the model does. Honours `threads` and `stop`. Runs from several threads take turns.
class OpenVinoRunner final : public Runner {
 public:
  /// With `timed`, each node is timed, which slows a run a little.
  explicit OpenVinoRunner(const Graph& graph, const SessionSettings& settings = {}, bool timed = false);
  ~OpenVinoRunner() override;

  std::vector<Tensor> run(const Sample& sample) const override;
  /// Ask after a run: with open dimensions, some kernels are not chosen before. Products inside a fused attention
  /// block or the body of an If or Loop are not listed on their own.
  std::vector<LayerRun> layers() const;
  std::size_t integer_layers() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The nodes that ran, in order, with their times.
std::vector<LayerRun> profile_openvino(const Graph& graph, const SessionSettings& settings, const Sample& sample);

/// Throws unless `write_openvino_ir` will find OpenVINO, so that a long job can fail before it starts.
void check_openvino_ir_writer(Monitor& monitor);
/// Writes `xml` and the .bin file beside it, through OpenVINO's Python package in `default_python()`.
void write_openvino_ir(const Graph& graph, const std::filesystem::path& xml, Monitor& monitor);

}  // namespace octile
