// A feed made up from the names, types and shapes of a model's inputs, by the conventions that exporters follow.

#include <algorithm>
#include <map>
#include <random>

#include "base/fail.h"
#include "base/text.h"
#include "data/conventions.h"
#include "data/images/preprocessing.h"
#include "data/limits.h"
#include "data/memory.h"
#include "data/model_inputs.h"
#include "data/source.h"
#include "data/tokens/token_inputs.h"
#include "data/values.h"
#include "graph/convert.h"

namespace octile {
namespace {

constexpr std::int64_t kTokens = 16, kImageSide = 224, kVolumeSide = 32, kFrames = 128;
constexpr std::int64_t kAudioRate = 16'000, kStreamedSamples = 512, kMostIds = 100;

class Inventor {
 public:
  Inventor(const Graph& model, const ModelInputs& inputs, const Options& options, std::uint64_t seed)
      : model_(model), inputs_(inputs), image_size_(options.image_size), room_(options), random_(seed) {}

  Tensor invent(const FedInput& input) {
    const Shape shape = shape_for(input);
    require_room(input, shape);
    Tensor floats = Tensor::allocate(DataType::float32, shape);
    const std::span<float> values = floats.writable<float>();
    std::ranges::fill(values, 0.0F);
    if (is_float(input.type)) {
      fill_floats(input, shape, values);
    } else {
      fill_integers(input, shape, values);
    }
    return checked_as(floats, input.type, "the input '" + input.name + "'");
  }

 private:
  /// The values are made as floats, and then converted.
  void require_room(const FedInput& input, const Shape& shape) {
    const std::string subject = text("a random sample for '{}', of shape {},", input.name, shape_text(shape));
    const std::uint64_t count = element_count(shape), width = std::max(bits_of(input.type) / 8, 1);
    if (count > kMostArrayBytes / width) {
      fail_limit("{} is over the limit of {} for one input. Add --no-verify", subject, size_text(kMostArrayBytes));
    }
    bytes_ += count * width;
    room_.require(bytes_ + (input.type == DataType::float32 ? 0 : count * sizeof(float)), subject,
                  "leave out the check with --no-verify");
  }

  Shape shape_for(const FedInput& input) {
    if (const std::optional<Shape> empty = is_past(input) ? empty_cache_shape(model_, input) : std::nullopt)
      return *empty;
    Shape shape;
    for (const Dimension& dimension : input.shape.value_or(Dimensions(1))) {
      const std::size_t axis = shape.size();
      if (dimension.known()) {
        shape.push_back(dimension.size);
      } else if (axis > 0 && is_past(input) && !mentions(dimension.symbol, {"batch", "head"})) {
        shape.push_back(0);
      } else {
        const std::int64_t guess = guess_size(input, dimension, axis);
        const bool named = !dimension.symbol.empty() && dimension.symbol != "?";
        shape.push_back(named ? symbols_.try_emplace(dimension.symbol, guess).first->second : guess);
      }
    }
    return shape;
  }

  std::int64_t guess_size(const FedInput& input, const Dimension& dimension, std::size_t axis) const {
    const std::size_t rank = input.shape ? input.shape->size() : 1;
    if (mentions(dimension.symbol, {"batch"})) return 1;
    if (mentions(dimension.symbol, {"seq", "token"})) return has_tokens() ? kTokens : kFrames;
    if (axis == 0 || is_state(input) || is_past(input)) return 1;
    const bool pixels = is_float(input.type) || input.type == DataType::uint8;
    if (!pixels || (has_tokens() && (rank < 4 || mentions(input.name, {"mask"})))) return kTokens;
    if (rank == 4) return guess_image_size(input, axis);
    if (rank > 4) return kVolumeSide;
    if (rank == 3) return kFrames;
    return std::ranges::any_of(inputs_.all(), is_state) ? kStreamedSamples : kAudioRate;
  }

  std::int64_t guess_image_size(const FedInput& input, std::size_t axis) const {
    const ImageInput image = as_image_input(model_, input).value_or(ImageInput{});
    const std::size_t first = image.layout == Layout::nchw ? 2 : 1;
    if (axis != first && axis != first + 1) return image.channels;
    if (!image_size_) return kImageSide;
    return axis == first ? image_size_->height : image_size_->width;
  }

  bool has_tokens() const {
    return std::ranges::any_of(inputs_.all(), [](const FedInput& input) {
      return mentions(input.name, {"ids", "token"}) && !is_float(input.type);
    });
  }

  /// The standard distributions differ between libraries; this does not.
  float uniform() { return static_cast<float>(random_() >> 40) * 0x1p-24F; }

  void fill_floats(const FedInput& input, const Shape& shape, std::span<float> values) {
    if (is_state(input) || is_past(input)) return;
    const bool ones = values.size() == 1 || mentions(input.name, {"mask", "scale"});
    for (float& value : values) {
      const float unit = ones ? 1 : uniform();
      value = shape.size() >= 4 ? unit : 2 * unit - 1;
    }
  }

  void fill_integers(const FedInput& input, const Shape& shape, std::span<float> values) {
    const auto fill = [&](std::int64_t value) { std::ranges::fill(values, static_cast<float>(value)); };
    if (mentions(input.name, {"position"})) {
      const auto length = static_cast<std::size_t>(shape.empty() ? 1 : shape.back());
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % length);
    } else if (mentions(input.name, {"padding", "type", "segment", "cache", "past"})) {
      fill(0);
    } else if (mentions(input.name, {"mask"}) || input.type == DataType::boolean) {
      fill(1);
    } else if (lower_case(input.name) == "sr" || mentions(input.name, {"rate"})) {
      fill(kAudioRate);
    } else if (mentions(input.name, {"len"}) && shape.size() <= 1) {
      fill(has_tokens() ? kTokens : kFrames);
    } else if (mentions(input.name, {"size", "shape"})) {
      fill(kImageSide);
    } else {
      const std::int64_t limit = input.type == DataType::uint8 && shape.size() >= 3
                                     ? 256
                                     : rows_indexed_by(model_, input.name).value_or(kMostIds);
      for (float& value : values) value = static_cast<float>(random_() % static_cast<std::uint64_t>(limit));
      if (values.size() == 1) fill(std::min<std::int64_t>(limit - 1, 1));
    }
  }

  const Graph& model_;
  const ModelInputs& inputs_;
  std::optional<ImageSize> image_size_;
  SampleRoom room_;
  std::uint64_t bytes_ = 0;
  std::mt19937_64 random_;
  std::map<std::string, std::int64_t> symbols_;
};

}  // namespace

Sample synthetic_sample(const Graph& model, const Options& options, std::uint64_t seed) {
  const ModelInputs inputs(model, options);
  Inventor inventor(model, inputs, options, seed);
  Sample feed;
  for (const FedInput* input : inputs.fed()) feed[input->name] = inventor.invent(*input);
  inputs.add_constants(feed);
  return feed;
}

}  // namespace octile
