#include <algorithm>
#include <array>

#include "graph/convert.h"
#include "prepare/edits.h"
#include "prepare/upgrade.h"

namespace octile {
namespace {

using Integers = std::vector<std::int64_t>;

void axes_to_input(Upgrade& up) { up.move_list_to_input("axes", 1); }

void slice_10(Upgrade& up) {
  up.move_list_to_input("starts", 1);
  up.move_list_to_input("ends", 2);
  up.move_list_to_input("axes", 3);
}

void top_k_10(Upgrade& up) { up.set_input(1, up.integers("k", {up.take<std::int64_t>("k")})); }

void clip_11(Upgrade& up) {
  if (up.node().attributes.contains("min")) up.set_input(1, up.number("min", up.take<float>("min")));
  if (up.node().attributes.contains("max")) up.set_input(2, up.number("max", up.take<float>("max")));
}

void pad_11(Upgrade& up) {
  up.move_list_to_input("pads", 1);
  if (const auto value = up.take<float>("value"); value != 0) up.set_input(2, up.number("value", value));
}

/// The mask used to have the data's type.
void dropout_10(Upgrade& up) {
  if (!is_needed(up.graph(), up.node().output(1))) {
    up.become("Dropout", {up.input(0)});
    return;
  }
  up.append(1, "Cast", {}, {{"to", static_cast<std::int64_t>(up.data().type)}});
}

/// Old resizing measured from the corner, and took the nearest sample below when growing, but above when shrinking.
void resize_11(Upgrade& up) {
  const auto mode = up.node().get<std::string>("mode", "nearest");
  const auto settings = [&](const char* rounding) -> Attributes {
    return {{"mode", mode}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", rounding}};
  };
  const Tensor* constant = up.graph().constant(up.input(1));
  const std::vector<float> scales = constant != nullptr ? to_floats(*constant) : std::vector<float>();
  const bool shrinks = constant == nullptr || std::ranges::any_of(scales, [](float scale) { return scale < 1; });
  const bool grows = constant == nullptr || std::ranges::any_of(scales, [](float scale) { return scale > 1; });
  if (mode != "nearest" || !shrinks || !grows) {
    up.become("Resize", {up.input(0), kNone, up.input(1)}, settings(shrinks ? "ceil" : "floor"));
    return;
  }
  const ValueId one = up.constant("one", Tensor::scalar(1.0F));
  const ValueId shrunk = up.add("Resize", {up.input(0), kNone, up.add("Min", {up.input(1), one})}, settings("ceil"));
  up.become("Resize", {shrunk, kNone, up.add("Max", {up.input(1), one})}, settings("floor"));
}

/// Opset 13 dropped a mode whose coordinates lie half a pixel after those of half_pixel.
void resize_13(Upgrade& up) {
  Node& node = up.node();
  if (node.get<std::string>("coordinate_transformation_mode") != "tf_half_pixel_for_nn") return;
  const auto rounding = node.get<std::string>("nearest_mode", "round_prefer_floor");
  if (node.get<std::string>("mode", "nearest") != "nearest" ||
      (rounding != "floor" && rounding != "round_prefer_floor"))
    up.refuse("later opsets have no equal of tf_half_pixel_for_nn with its mode");
  node.attributes["coordinate_transformation_mode"] = "half_pixel";
  node.attributes["nearest_mode"] = rounding == "floor" ? "round_prefer_ceil" : "ceil";
}

/// These used to work over all axes from `axis` on together.
void softmax_13(Upgrade& up) {
  const std::int64_t axis = up.node().integer("axis", 1);
  up.node().attributes["axis"] = axis;
  if (axis == -1) return;
  if (const std::optional<Dimensions>& shape = up.data().shape) {
    const std::int64_t first = axis < 0 ? axis + std::ssize(*shape) : axis;
    const auto is_one = [](const Dimension& dimension) { return dimension.size == 1; };
    if (first >= 0 && first < std::ssize(*shape) && std::all_of(shape->begin() + first + 1, shape->end(), is_one))
      return;
  }
  const ValueId shape = up.add("Shape", {up.input(0)});
  up.set_input(0, up.add("Flatten", {up.input(0)}, {{"axis", axis}}));
  up.node().attributes["axis"] = std::int64_t{-1};
  up.append(0, "Reshape", {shape});
}

/// With spatial=0 there are parameters for every position, not just every channel.
void batch_norm_9(Upgrade& up) {
  if (up.take<std::int64_t>("spatial", 1) != 0 || up.input(1) == kNone) return;
  if (up.graph().value(up.input(1)).rank() == 1) return;
  const ValueId epsilon = up.number("epsilon", up.node().get("epsilon", 1e-5F));
  const ValueId scale = up.add("Div", {up.input(1), up.add("Sqrt", {up.add("Add", {up.input(4), epsilon})})});
  const ValueId shift = up.add("Sub", {up.input(2), up.add("Mul", {up.input(3), scale})});
  up.become("Add", {up.add("Mul", {up.input(0), scale}), shift});
}

void batch_norm_14(Upgrade& up) {
  const Node& node = up.node();
  if (node.outputs().size() <= 1) return;
  if (std::any_of(node.outputs().begin() + 1, node.outputs().end(),
                  [&](ValueId id) { return is_needed(up.graph(), id); })) {
    up.refuse("it is in training mode");
  }
  up.become("BatchNormalization", std::vector(node.inputs()), node.attributes);
}

/// Scan used to loop over a batch axis too, which a second Scan around it now does.
void scan_9(Upgrade& up) {
  if (up.input(0) != kNone || up.node().inputs().empty()) up.refuse("it has sequence lengths");
  Graph& graph = up.graph();
  const std::vector<ValueId> batches(up.node().inputs().begin() + 1, up.node().inputs().end());
  const auto rows_of = [&](const std::vector<ValueId>& values) {
    std::vector<ValueId> rows;
    for (const ValueId id : values) {
      if (id == kNone) up.refuse("it omits an input or output");
      rows.push_back(graph.add_value(graph.value(id).name() + "_row", graph.value(id).type));
    }
    return rows;
  };
  const BlockId body = graph.add_block();
  graph.set_inputs(body, rows_of(batches));
  graph.set_outputs(body, rows_of(up.node().outputs()));
  const auto directions = up.take<Integers>("directions");
  Attributes inner = up.node().attributes;
  if (!directions.empty()) inner["scan_input_directions"] = directions;
  up.add_in(body, "Scan", graph.block(body).inputs(), graph.block(body).outputs(), std::move(inner));
  up.become("Scan", batches, {{"body", Body{body}}, {"num_scan_inputs", std::ssize(batches)}},
            up.node().outputs().size());
}

void split_18(Upgrade& up) {
  if (up.input(1) == kNone) up.node().attributes["num_outputs"] = std::ssize(up.node().outputs());
}

void roi_align_16(Upgrade& up) { up.node().attributes["coordinate_transformation_mode"] = "output_half_pixel"; }

void dft_20(Upgrade& up) { up.set_input(2, up.constant("axis", Tensor::scalar(up.take<std::int64_t>("axis", 1)))); }

void grid_sample_20(Upgrade& up) {
  const auto mode = up.node().get<std::string>("mode", "bilinear");
  up.node().attributes["mode"] = mode.starts_with("bi") ? mode.substr(2) : mode;
}

/// The scale and the bias used to be by group, and are now by channel.
void group_norm_21(Upgrade& up) {
  const ValueId channels = up.add("Shape", {up.input(0)}, {{"start", std::int64_t{1}}, {"end", std::int64_t{2}}});
  const ValueId repeats = up.add("Div", {channels, up.integers("groups", {up.node().integer("num_groups", 1)})});
  for (const std::size_t index : {1, 2}) {
    const ValueId column = up.add("Reshape", {up.input(index), up.integers("column", {-1, 1})});
    up.set_input(index, up.add("Reshape", {up.add("Expand", {column, repeats}), up.integers("flat", {-1})}));
  }
}

void mean_variance_9(Upgrade& up) {
  if (up.take<std::int64_t>("normalize_variance", 1) == 0) up.refuse("it does not normalise the variance");
  if (up.take<std::int64_t>("across_channels") != 0) up.node().attributes["axes"] = Integers{0, 1, 2, 3};
}

constexpr auto kChangedAdapters = std::to_array<Adapter>({
    {"BatchNormalization", 9, batch_norm_9},
    {"BatchNormalization", 14, batch_norm_14},
    {"Clip", 11, clip_11},
    {"DFT", 20, dft_20},
    {"Dropout", 10, dropout_10},
    {"Dropout", 12, [](Upgrade& up) { up.take<float>("ratio"); }},
    {"GridSample", 20, grid_sample_20},
    {"GroupNormalization", 21, group_norm_21},
    {"Hardmax", 13, softmax_13},
    {"LogSoftmax", 13, softmax_13},
    {"MeanVarianceNormalization", 9, mean_variance_9},
    {"Pad", 11, pad_11},
    {"ReduceL1", 18, axes_to_input},
    {"ReduceL2", 18, axes_to_input},
    {"ReduceLogSum", 18, axes_to_input},
    {"ReduceLogSumExp", 18, axes_to_input},
    {"ReduceMax", 18, axes_to_input},
    {"ReduceMean", 18, axes_to_input},
    {"ReduceMin", 18, axes_to_input},
    {"ReduceProd", 18, axes_to_input},
    {"ReduceSum", 13, axes_to_input},
    {"ReduceSumSquare", 18, axes_to_input},
    {"Resize", 11, resize_11},
    {"Resize", 13, resize_13},
    {"RoiAlign", 16, roi_align_16},
    {"Scan", 9, scan_9},
    {"Slice", 10, slice_10},
    {"Softmax", 13, softmax_13},
    {"Split", 13, [](Upgrade& up) { up.move_list_to_input("split", 1); }},
    {"Split", 18, split_18},
    {"Squeeze", 13, axes_to_input},
    {"TopK", 10, top_k_10},
    {"Unsqueeze", 13, axes_to_input},
});

}  // namespace

std::span<const Adapter> changed_operators() { return kChangedAdapters; }

}  // namespace octile
