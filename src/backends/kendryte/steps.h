#pragma once

// The steps of `compile_kendryte`.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/kendryte/compile.h"

namespace octile::kendryte {

// fixed_shapes.cc

/// The model for feeds of the sample's shapes: every shape known, and all that depends on shapes alone folded.
Graph fix_shapes(const Graph& model, const Sample& sample, const SessionSettings& settings);
void set_shape(Value& value, const Shape& shape);
/// Of a value in a graph from `fix_shapes`.
Shape shape_of(const Graph& graph, ValueId id);

// lower.cc

/// Whether `lower` writes the operator in terms of others.
bool is_expanded(const std::string& chip, const Node& node);
/// Rewrites a graph from `fix_shapes` for opset 17 at most, in the forms that nncase reads.
void lower(const std::string& chip, Graph& graph);

// check.cc

void check_graph(const std::string& chip, const Graph& graph);
void check_switches(const std::string& chip, const NncaseSwitches& switches);

// k210.cc

/// Why a Conv of known shapes runs on the K210's CPU. Empty if the KPU takes it.
std::string why_not_on_kpu(const Graph& graph, const Node& conv);
/// Throws if a convolution's input and output cannot be in the KPU's memory together.
void check_kpu_memory(const Graph& graph);
/// " (the largest are those of 'x', 1.2 MB)", or nothing.
std::string largest_feature_maps(const Graph& graph);
/// Bounds what each convolution on the KPU gives by a Clip at our range, which nncase's calibration then finds.
std::map<ValueId, Range> clip_to_ranges(Graph& graph, const std::map<std::string, Range>& ranges);
/// The names of the clipped values that fall short of a bound over all the samples by more than 1% of the range.
std::vector<std::string> short_of_bounds(const Graph& graph, const std::map<ValueId, Range>& bounds,
                                         std::span<const Sample> samples, const SessionSettings& settings);

// pixels.cc

struct Box {
  int top = 0, left = 0;
  ImageSize size;
};
/// Where nncase puts a picture of size `inner` within `outer`.
Box letterbox(ImageSize inner, ImageSize outer);
inline bool resizes_by_centres(const std::string& chip) { return chip == "k210"; }
ImageSize image_size_of(const Shape& shape, Layout layout);
/// The inverse of `apply_nncase_preprocess`, as nearly as pixels of that size allow.
Tensor to_pixels(const NncasePreprocess& preprocess, const Tensor& feed, Layout layout);

// baking.cc

struct Baking {
  NncasePreprocess preprocess;
  Layout image_layout = Layout::nchw;  ///< of the model's input
};
std::optional<Baking> baking_for(const Graph& model, const Options& options, const KendryteExtras& extras);
/// Puts before a lowered graph the part of `baking` that the chip's nncase gets wrong, and returns the rest.
NncasePreprocess share_baking(const std::string& chip, const Baking& baking, Graph& graph);

}  // namespace octile::kendryte
