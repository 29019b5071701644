// What each release of ONNX Runtime added that a result may need.

#include <algorithm>
#include <array>

#include "backends/onnxruntime/backend.h"
#include "base/fail.h"
#include "graph/order.h"
#include "io/onnx.h"

namespace octile {
namespace {

struct Added {
  Release release;
  std::int64_t opset, ir_version;
};

constexpr auto kReleases = std::to_array<Added>(
    {{{1, 15}, 19, 9}, {{1, 17}, 20, 9}, {{1, 18}, 21, 10}, {{1, 21}, 22, 10}, {{1, 23}, 23, 11}, {{1, 24}, 25, 13}});

/// Nothing for an operator that the oldest release above runs, or that octile does not know.
std::optional<Release> first_release_of(const Node& node) {
  if (node.op == "MatMulNBits") return node.integer("bits", 4) == 4 ? Release{1, 17} : Release{1, 22};
  if (node.op == "GroupQueryAttention") return Release{1, 18};
  if (node.op == "GatherBlockQuantized") return Release{1, 20};
  return std::nullopt;
}

}  // namespace

void OnnxRuntimeBackend::keep_to(Release release, Graph& quantized) const {
  const auto later = std::ranges::upper_bound(kReleases, release, {}, &Added::release);
  if (later != kReleases.begin())
    quantized.facts.ir_version = std::min(quantized.facts.ir_version, std::prev(later)->ir_version);
}

std::optional<RuntimeNeed> OnnxRuntimeBackend::need_of(const Graph& quantized) const {
  Release oldest = kReleases.front().release;
  std::string reason;
  const auto require = [&](Release release, const std::string& what) {
    if (release > oldest) std::tie(oldest, reason) = std::pair(release, what);
  };
  const auto first_with = [](std::int64_t Added::*field, std::int64_t version) {
    const auto found = std::ranges::lower_bound(kReleases, version, {}, field);
    // Of a newer one, it is only known that the release which calibrated the model loads it.
    return found != kReleases.end() ? found->release : *Release::from(onnxruntime_version());
  };
  require(first_with(&Added::opset, quantized.opset()), text("opset {}", quantized.opset()));
  for (const NodeId id : ordered_nodes(quantized)) {
    const Node& node = quantized.node(id);
    if (const std::optional<Release> release = first_release_of(node))
      require(*release, node.op == "MatMulNBits" ? text("{}-bit MatMulNBits", node.integer("bits", 4)) : node.op);
  }
  const std::int64_t ir_version = ir_version_of(quantized);
  require(first_with(&Added::ir_version, ir_version), text("IR version {}", ir_version));
  return RuntimeNeed{"ONNX Runtime", oldest.text(), reason};
}

}  // namespace octile
