#pragma once

#include "backends/backend.h"

namespace octile {

/// OpenVINO's CPU plugin, loaded at run time. It reads standard Q/DQ, and its own IR.
class OpenVinoBackend final : public Backend {
 public:
  std::optional<RuntimeNeed> need_of(const Graph& quantized) const override;
  std::string absence() const override;
  std::string default_float_type() const override;
  std::unique_ptr<LoadedModel> load(const Graph& graph, const SessionSettings& settings, Floats floats) const override;
  std::unique_ptr<LoadedModel> load_file(const std::filesystem::path& path, const Graph& like,
                                         const SessionSettings& settings, Floats floats) const override;
  OperatorTotals profile(const Graph& graph, const Sample& sample, const SessionSettings& settings) const override;

  /// IR is an .xml file and a .bin beside it. OpenVINO's Python package in `default_python()` writes them.
  std::vector<std::filesystem::path> files_of(const std::filesystem::path& path) const override;
  void check_output(const std::filesystem::path& path, Monitor& monitor) const override;
  void save(const Artifact& artifact, const std::filesystem::path& path, Monitor& monitor) const override;

 protected:
  Graph in_format(Graph graph, const Options& options) const override;
};

/// Removes the quantizers after operators that only move values which are rounded already.
void drop_carried_pairs(Graph& graph);
/// Keeps per-channel constants out of the quantizers that the runtime would fold them into wrongly.
void guard_channel_constants(Graph& graph);

}  // namespace octile
