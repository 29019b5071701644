#pragma once

// OpenVINO's CPU plugin, loaded at run time. Failures are input errors in OpenVINO's words.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"

namespace octile {

/// A node of the graph that OpenVINO really runs, after its fusions.
struct LayerRun {
  std::string name;
  std::string type;       ///< such as "Convolution"
  std::string exec_type;  ///< the kernel, such as "brgconv_avx512_I8"
  double seconds = 0;     ///< for one run
  bool product = false;   ///< a convolution or a matrix product
  bool integer = false;   ///< a product that runs in 8-bit integers
};

struct OpenVinoSettings {
  Floats floats = Floats::float32;
  bool timed = false;        ///< each node is timed, which slows a run a little
  std::filesystem::path ir;  ///< if set, this is loaded, and the graph only names the inputs and outputs
};

/// Honours the session's `threads`, `stop` and `limit`. Runs from several threads take turns.
class OpenVinoRunner final : public LoadedModel {
 public:
  explicit OpenVinoRunner(const Graph& graph, const SessionSettings& session = {},
                          const OpenVinoSettings& settings = {});
  ~OpenVinoRunner() override;

  std::vector<Tensor> run(const Sample& sample) const override;
  void feed(const Sample& sample) const override;
  std::string runtime() const override;
  std::optional<std::size_t> integer_layers() const override;
  /// Ask after a run: with open dimensions, some kernels are not chosen before. Products inside a fused attention
  /// block or the body of an If or Loop are not listed on their own.
  std::vector<LayerRun> layers() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace octile
