#include "data/conform.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "data/images/feed.h"
#include "data/rebatch.h"
#include "data/values.h"
#include "graph/convert.h"

namespace octile {
namespace {

bool fits_but_for_batch(const FedInput& input, std::span<const std::int64_t> shape) {
  return input.fits(shape, input.batched ? 1 : 0);
}

Shape with_batch_axis(Shape shape) {
  shape.insert(shape.begin(), 1);
  return shape;
}

std::string shape_remedy(const FedInput& input, const Shape& given) {
  const Shape batch = given.size() == 3 ? with_batch_axis(given) : given;
  if (batch.size() == 4 && input.fits(Shape{batch[0], batch[3], batch[1], batch[2]}, 1)) {
    return text("The data is channels-last (NHWC) and the model channels-first (NCHW): apply transpose({})",
                given.size() == 3 ? "2, 0, 1" : "0, 3, 1, 2");
  }
  if (batch.size() == 4 && input.fits(Shape{batch[0], batch[2], batch[3], batch[1]}, 1)) {
    return text("The data is channels-first (NCHW) and the model channels-last (NHWC): apply transpose({})",
                given.size() == 3 ? "1, 2, 0" : "0, 2, 3, 1");
  }
  return "Resize or reshape the samples to match";
}

[[noreturn]] void fail_shape(const FedInput& input, const Shape& shape, const std::string& subject) {
  fail_input("{} has shape {}, but the model takes {}. {}", subject, shape_text(shape), input.description(),
             shape_remedy(input, shape));
}

bool are_pixels_for_floats(const FedInput& input, DataType type, const Shape& shape) {
  return type == DataType::uint8 && shape.size() >= 3 && is_float(input.type);
}

[[noreturn]] void fail_pixels(const FedInput& input, const std::string& subject) {
  fail_input("{} holds uint8 pixels, but the model takes {}. {}; or convert the arrays yourself", subject,
             input.description(), preprocessing_choices());
}

Tensor shaped_for(const FedInput& input, const Tensor& tensor, const std::string& subject) {
  const Shape& shape = tensor.shape();
  if (fits_but_for_batch(input, shape)) {
    if (input.batched && shape.front() == 0 && shape.size() > 1)
      fail_input("{} is an empty batch. Leave it out", subject);
    return tensor;
  }
  if (fits_but_for_batch(input, with_batch_axis(shape))) return tensor.reshaped(with_batch_axis(shape));
  if (const Shape ones(input.shape.value_or(Dimensions{}).size(), 1); tensor.size() == 1 && input.fits(ones)) {
    return tensor.reshaped(ones);
  }
  fail_shape(input, shape, subject);
}

bool is_mask(const Tensor& tensor) {
  return std::ranges::all_of(tensor.values<std::uint8_t>(), [](std::uint8_t value) { return value <= 1; });
}

}  // namespace

Tensor unstacked(const Tensor& row, Stacking stacking) {
  return stacking == Stacking::outer ? row.reshaped(Shape(row.shape().begin() + 1, row.shape().end())) : row;
}

Conformer::Conformer(const Graph& model, const Options& options, bool image_files)
    : inputs_(model, options), room_(options), image_flags_(joined(image_flags_given(options))) {
  if (inputs_.fed().empty()) fail_input("the data would have no effect: no input of the model is left for it to feed");
  if (!image_files && options.ignore_exif) fail_input("--ignore-exif has no effect on arrays. Leave it out");
  if (!image_files && image_flags_.empty()) return;
  images_ = host_preprocessing(model, options);
  room_.require(image_input_bytes(images_->input), text("an image for '{}'", images_->input.name),
                "use a smaller image size");
  for (const FedInput* input : inputs_.fed()) {
    if (!image_files || takes_pixels(*input)) continue;
    fail_input(
        "images feed only '{0}', and the model also takes '{1}' ({2}). Add --input {1}=VALUE, or give .npz files",
        images_->input.name, input->name, input->description());
  }
}

const Preprocessing& Conformer::preprocessing() const {
  if (!images_) fail_internal("an image was given where arrays were announced");
  return *images_;
}

bool Conformer::has_form_of(const FedInput& input, const ArrayOutline& array) const {
  const Shape& shape = array.shape;
  if (takes_pixels(input)) return array.type == DataType::uint8 && shape.size() >= 2;
  return fits_but_for_batch(input, shape) || fits_but_for_batch(input, with_batch_axis(shape)) ||
         (!shape.empty() && fits_but_for_batch(input, std::span(shape).subspan(1)));
}

bool Conformer::suits_an_input(const ArrayOutline& array) const {
  return inputs_.has(array.key) || (inputs_.fed().size() == 1 && has_form_of(*inputs_.fed().front(), array));
}

std::vector<std::optional<std::string>> Conformer::keys_for(const std::vector<ArrayOutline>& arrays, Renaming renaming,
                                                            const std::string& label) const {
  const std::vector<const FedInput*> fed = inputs_.fed();
  const bool complete = std::ranges::all_of(
      fed, [&](const FedInput* input) { return std::ranges::count(arrays, input->name, &ArrayOutline::key) > 0; });
  std::vector<std::size_t> likeliest;  // labels have fewer axes than what they label
  for (std::size_t i = 0; !complete && renaming == Renaming::allowed && fed.size() == 1 && i < arrays.size(); ++i) {
    if (inputs_.has(arrays[i].key) || (arrays.size() > 1 && !has_form_of(*fed.front(), arrays[i]))) continue;
    const std::size_t rank = likeliest.empty() ? 0 : arrays[likeliest.front()].shape.size();
    if (arrays[i].shape.size() > rank) likeliest.clear();
    if (arrays[i].shape.size() >= rank) likeliest.push_back(i);
  }
  if (likeliest.size() > 1) {
    fail_input(
        "{} is ambiguous: both '{}' and '{}' could be the input '{}'. Save the samples as one array of that name",
        label, arrays[likeliest[0]].key, arrays[likeliest[1]].key, fed.front()->name);
  }
  // While an input lacks its array, the others are kept, so that a misspelt name is refused as that.
  const bool settled = complete || !likeliest.empty();
  std::vector<std::optional<std::string>> keys;
  keys.reserve(arrays.size());
  for (const ArrayOutline& array : arrays) {
    keys.push_back(settled && !array.key.empty() && !inputs_.has(array.key) ? std::nullopt : std::optional(array.key));
  }
  if (!likeliest.empty()) keys[likeliest.front()] = fed.front()->name;
  return keys;
}

void Conformer::require_shape(const ArrayOutline& array, const std::string& label) const {
  const FedInput& input = inputs_.keyed(array.key, label);
  const bool stacked = stacking_of(array, label) != Stacking::shared;
  if (stacked || takes_pixels(input) || has_form_of(input, array) || element_count(array.shape) == 1) return;
  const std::string subject = text("{}: '{}'", label, input.name);
  if (are_pixels_for_floats(input, array.type, array.shape)) fail_pixels(input, subject);
  fail_shape(input, array.shape, subject);
}

Stacking Conformer::stacking_of(const ArrayOutline& array, const std::string& label) const {
  const FedInput& input = inputs_.keyed(array.key, label);
  const Shape& shape = array.shape;
  if (shape.empty()) return Stacking::shared;
  if (takes_pixels(input)) {
    if (shape.size() == 5) return Stacking::outer;
    return is_image_batch(shape) ? Stacking::rows : Stacking::shared;
  }
  if (!input.shape) return Stacking::rows;
  if (element_count(shape) == 1) return Stacking::shared;
  if (fits_but_for_batch(input, std::span(shape).subspan(1))) return Stacking::outer;
  if (input.batched && input.fits(shape, 1)) return Stacking::rows;
  // One number for each sample, for an input of shape [1].
  return shape.size() == 1 && !input.fits(shape) && input.fits(Shape{1}) ? Stacking::rows : Stacking::shared;
}

StackLayout Conformer::stack_layout(const std::vector<ArrayOutline>& arrays, const std::string& label) const {
  StackLayout layout;
  const ArrayOutline* counter = nullptr;
  for (const ArrayOutline& array : arrays) {
    layout.arrays.push_back(stacking_of(array, label));
    if (layout.arrays.back() == Stacking::shared) continue;
    if (counter != nullptr && array.shape.front() != layout.samples) {
      fail_input(
          "{}: the first axis counts samples, but '{}' has {} and '{}' has {}. Stack as many of each, or put "
          "one sample in each file of a folder",
          label, counter->key, layout.samples, array.key, array.shape.front());
    }
    counter = &array;
    layout.samples = array.shape.front();
  }
  if (layout.samples == 0) fail_input("{} holds no samples: its first axis is empty", label);
  return layout;
}

std::vector<Sample> Conformer::from_arrays(const Sample& given, const std::string& label) const {
  std::vector<ArrayOutline> outlines;
  bool stacked = false;
  for (const auto& [key, tensor] : given) {
    outlines.push_back({key, tensor.shape()});
    const Stacking stacking = stacking_of(outlines.back(), label);
    // Images go singly, since the model may have no batch axis to hold them.
    stacked |= stacking == Stacking::outer || (stacking == Stacking::rows && takes_pixels(inputs_.keyed(key, label)));
  }
  if (!stacked) return {from_one_sample(given, label)};

  const StackLayout layout = stack_layout(outlines, label);
  std::vector<Sample> samples;
  for (std::int64_t row = 0; row < layout.samples; ++row) {
    Sample part = given;
    auto stacking = layout.arrays.begin();
    for (auto& [key, tensor] : part) {
      if (*stacking != Stacking::shared) tensor = unstacked(tensor.rows(row, 1), *stacking);
      ++stacking;
    }
    samples.push_back(from_one_sample(part, label));
  }
  return samples;
}

Sample Conformer::from_one_sample(const Sample& given, const std::string& label) const {
  Sample sample;
  for (const auto& [key, tensor] : given) {
    const FedInput& input = inputs_.keyed(key, label);
    if (sample.contains(input.name))
      fail_input("{} gives '{}' twice. Keep one array for each input", label, input.name);
    sample[input.name] = conformed(input, tensor, label);
  }
  for (const FedInput* input : inputs_.fed()) {
    if (sample.contains(input->name)) continue;
    fail_input("{0} lacks '{1}'. Add it to every sample, or give --input {1}=VALUE. The model's inputs are {2}", label,
               input->name, inputs_.description());
  }
  return sample;
}

Tensor Conformer::conformed(const FedInput& input, const Tensor& given, const std::string& label) const {
  const std::string subject = text("{}: '{}'", label, input.name);
  if (images_ && takes_pixels(input)) {
    if (given.type() != DataType::uint8) {
      fail_input(
          "{} is {}, so {} would have no effect: preprocessing applies to images and uint8 pixels. Give those, "
          "or leave preprocessing out",
          subject, name_of(given.type()), image_flags_);
    }
    return shaped_for(input, feed_from_pixels(given, *images_, subject), subject);
  }
  if (are_pixels_for_floats(input, given.type(), given.shape()) && !(inputs_.fed().size() > 1 && is_mask(given))) {
    fail_pixels(input, subject);
  }
  return checked_as(shaped_for(input, given, subject), input.type, subject);
}

std::vector<Sample> Conformer::feeds(std::vector<Sample> samples, const std::string& label) const {
  std::vector<Sample> result = rebatched(inputs_, std::move(samples), label);
  for (Sample& feed : result) inputs_.add_constants(feed);
  return result;
}

}  // namespace octile
