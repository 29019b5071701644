#include "refine/measure/patches.h"

#include <algorithm>
#include <bit>
#include <string>

#include "base/fail.h"
#include "base/text.h"
#include "kernels/matrix.h"
#include "kernels/random.h"

namespace octile {
namespace {

using Integers = std::vector<std::int64_t>;

std::int64_t entry(const Node& node, std::string_view attribute, std::size_t index, std::int64_t fallback) {
  const auto* list = node.find<Integers>(attribute);
  return list != nullptr && index < list->size() ? (*list)[index] : fallback;
}

bool fits(const Layer& layer, std::span<const std::int64_t> shape, std::size_t values) {
  if (shape.empty() || element_count(shape) != values) return false;
  if (layer.is_convolution() && shape.size() != layer.weight_shape.size()) return false;
  const std::int64_t channels = layer.input_axis < 0 ? shape.back() : shape[layer.input_axis];
  return static_cast<std::size_t>(channels) == layer.inputs;
}

}  // namespace

std::vector<Patches::Axis> Patches::axes_of(const Layer& layer, const Node& node, std::span<const std::int64_t> shape) {
  const auto auto_pad = node.get<std::string>("auto_pad");
  const bool same = auto_pad.starts_with("SAME"), upper = auto_pad == "SAME_UPPER", valid = auto_pad == "VALID";
  const auto* output_shape = node.find<Integers>("output_shape");
  std::vector<Axis> axes(shape.size() - 2);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Axis& axis = axes[i];
    axis = {.input = shape[i + 2],
            .kernel = layer.weight_shape[i + 2],
            .stride = std::max<std::int64_t>(entry(node, "strides", i, 1), 1),
            .dilation = entry(node, "dilations", i, 1),
            .pad = valid ? 0 : entry(node, "pads", i, 0)};
    const std::int64_t pads = axis.pad + (valid ? 0 : entry(node, "pads", axes.size() + i, 0));
    const std::int64_t reach = ((axis.kernel - 1) * axis.dilation) + 1;
    const auto share = [&](std::int64_t total) { axis.pad = (std::max<std::int64_t>(total, 0) + (upper ? 0 : 1)) / 2; };
    if (layer.kind == Layer::Kind::conv_transpose) {
      const std::int64_t full = ((axis.input - 1) * axis.stride) + reach + entry(node, "output_padding", i, 0);
      const bool given = output_shape != nullptr && output_shape->size() >= axes.size();
      axis.output = same ? std::min(axis.input * axis.stride, full) : full - pads;
      if (given) axis.output = (*output_shape)[output_shape->size() - axes.size() + i];
      if (given || same) share(full - axis.output);
    } else if (same) {
      axis.output = (axis.input + axis.stride - 1) / axis.stride;
      share(((axis.output - 1) * axis.stride) + reach - axis.input);
    } else {
      axis.output = (axis.input + pads - reach + axis.stride) / axis.stride;
    }
    axis.output = std::max<std::int64_t>(axis.output, 0);
  }
  return axes;
}

Patches::Patches(const Layer& layer, const Node& node, std::span<const float> input,
                 std::span<const std::int64_t> shape, std::size_t most, std::uint64_t seed)
    : input_(input.data()),
      transposed_(layer.kind == Layer::Kind::conv_transpose),
      taps_(layer.kernel),
      seed_(scramble(seed)),
      offsets_(layer.kernel * kBatch) {
  if (input.empty()) return;
  if (!fits(layer, shape, input.size())) {
    fail_input("node '{}' has weights of shape {}, which do not fit its input of shape {}. Check the samples' shapes",
               node.name(), shape_text(layer.weight_shape), shape_text(shape));
  }
  if (layer.is_convolution()) {
    axes_ = axes_of(layer, node, shape);
    channel_stride_ = element_count(shape.subspan(2));
    item_stride_ = channel_stride_ * layer.inputs;
    positions_ = static_cast<std::size_t>(shape[0]);
    for (const Axis& axis : axes_) positions_ *= static_cast<std::size_t>(axis.output);
  } else {
    positions_ = input.size() / layer.inputs;
    channel_stride_ = layer.input_axis == 0 ? positions_ : 1;
    item_stride_ = layer.input_axis == 0 ? 1 : layer.inputs;
  }
  chosen_ = std::min(most, positions_);
}

std::size_t Patches::position_of(std::size_t index) const {
  const auto start = [&](std::size_t run) {
    return (run * (positions_ / chosen_)) + (run * (positions_ % chosen_) / chosen_);
  };
  return start(index) + (scramble(seed_ + index) % (start(index + 1) - start(index)));
}

void Patches::locate(std::size_t position, std::size_t slot) {
  const auto offset = [&](std::size_t tap) -> std::int64_t& { return offsets_[(tap * kBatch) + slot]; };
  auto rest = static_cast<std::int64_t>(position);
  std::size_t taps = 1;
  std::int64_t stride = 1;
  offset(0) = 0;
  // Each axis, innermost first, repeats the taps so far. Going backwards leaves the originals until last.
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    const std::int64_t at = rest % axis->output;
    rest /= axis->output;
    for (std::int64_t k = axis->kernel; k-- > 0;) {
      std::int64_t source = (at * axis->stride) - axis->pad + (k * axis->dilation);
      if (transposed_) {
        const std::int64_t spread = at + axis->pad - (k * axis->dilation);
        source = spread % axis->stride == 0 ? spread / axis->stride : -1;
      }
      const bool inside = source >= 0 && source < axis->input;
      for (std::size_t tap = 0; tap < taps; ++tap) {
        offset((static_cast<std::size_t>(k) * taps) + tap) =
            inside && offset(tap) >= 0 ? offset(tap) + (source * stride) : -1;
      }
    }
    taps *= static_cast<std::size_t>(axis->kernel);
    stride *= axis->input;
  }
  for (std::size_t tap = 0; tap < taps; ++tap) {
    if (offset(tap) >= 0) offset(tap) += rest * static_cast<std::int64_t>(item_stride_);
  }
}

bool Patches::next() {
  done_ += size_;
  size_ = std::min(kBatch, chosen_ - done_);
  for (std::size_t slot = 0; slot < size_; ++slot) locate(position_of(done_ + slot), slot);
  return size_ > 0;
}

void Patches::gather(std::size_t first, std::size_t count, float* panel) const {
  const std::size_t stride = padded(count), rows = size_;
  if (count < stride) std::fill_n(panel, rows * stride, 0.0F);
  if (axes_.empty() && channel_stride_ == 1) {
    for (std::size_t row = 0; row < rows; ++row)
      std::copy_n(input_ + offsets_[row] + first, count, &panel[row * stride]);
    return;
  }
  for (std::size_t column = 0; column < count; ++column) {
    const float* channel = input_ + ((first + column) / taps_ * channel_stride_);
    const std::int64_t* offsets = &offsets_[(first + column) % taps_ * kBatch];
    for (std::size_t row = 0; row < rows; ++row) {
      // Masks in place of a branch, since padding comes at random.
      const std::int64_t inside = ~(offsets[row] >> 63);
      const auto bits = std::bit_cast<std::int32_t>(channel[offsets[row] & inside]);
      panel[(row * stride) + column] = std::bit_cast<float>(bits & static_cast<std::int32_t>(inside));
    }
  }
}

}  // namespace octile
