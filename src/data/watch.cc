#include "data/watch.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/fail.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/conventions.h"
#include "data/images/preprocessing.h"

namespace octile {
namespace {

/// A smaller input is a size, a rate or a strength, which may well be the same throughout.
constexpr std::size_t kLeastValuesToVary = 16;
/// Copies are named once they make up one sample in this many.
constexpr std::size_t kCopiesInSamples = 4;
constexpr std::size_t kMostCausesNamed = 4;

bool is_flat(const Tensor& tensor) {
  const std::size_t width = tensor.bytes().size() / tensor.size();
  return std::memcmp(tensor.bytes().data(), tensor.bytes().data() + width, tensor.bytes().size() - width) == 0;
}

bool is_small(const FedInput& input) {
  if (!input.shape) return false;
  double values = 1;
  for (const Dimension& dimension : std::span(*input.shape).subspan(input.batched ? 1 : 0)) {
    if (!dimension.known()) return false;
    values *= static_cast<double>(dimension.size);
  }
  return values < kLeastValuesToVary;
}

}  // namespace

DataWatch::DataWatch(const ModelInputs& inputs, const Graph& original) {
  // Inputs after the first are too often constant by nature, under any name, unless they are colour images.
  bool first = true;
  for (const FedInput* input : inputs.fed()) {
    const bool known = original.find_value(input->name) != kNone;
    const std::optional<ImageInput> image = known ? as_image_input(original, *input) : std::nullopt;
    const bool colour = image && image->channels == 3 && image->has_batch_axis && input->shape;
    const bool content = inputs.fed().size() == 1 || (!is_auxiliary(*input) && !is_small(*input));
    Input& watched = inputs_.emplace_back(Input{.name = input->name, .should_vary = content && (first || colour)});
    if (image && is_float(input->type)) watched.scale = expected_scale(original, input->name);
    first = first && !content;
  }
}

void DataWatch::see(const Sample& sample) {
  std::uint64_t whole = 0;
  for (Input& input : inputs_) {
    const Tensor& tensor = sample.at(input.name);
    const std::uint64_t hash = hash_bytes(tensor.bytes(), hash_bytes(std::as_bytes(std::span(tensor.shape())), 0));
    whole = hash_bytes(std::as_bytes(std::span(&hash, 1)), whole);
    const bool flat = input.should_vary && tensor.size() >= kLeastValuesToVary && is_flat(tensor);
    const bool scaled = input.scale && tensor.shape().size() == 4;
    const Census extremes = scaled ? take_census(converted(tensor, DataType::float32).values<float>()) : Census();

    const std::lock_guard lock(mutex_);
    input.extremes.merge(extremes);
    input.varies |= input.hash.value_or(hash) != hash;
    input.hash = hash;
    input.flat &= flat;
  }
  const std::lock_guard lock(mutex_);
  hashes_.push_back(whole);
}

void DataWatch::see_unreadable(std::size_t position, const std::string& label, const std::string& cause) {
  const std::lock_guard lock(mutex_);
  unreadable_[position] = {label, cause};
}

/// One phrase for each cause, the commonest first.
std::vector<std::string> DataWatch::unreadable_groups() const {
  struct Group {
    std::string cause, first;
    std::size_t position = 0, files = 0;
  };
  std::vector<Group> groups;
  std::map<std::string, std::size_t> places;
  for (const auto& [position, file] : unreadable_) {
    const auto [place, added] = places.try_emplace(file.second, groups.size());
    if (added) groups.push_back({file.second, file.first, position});
    ++groups[place->second].files;
  }
  std::ranges::sort(groups, [](const Group& a, const Group& b) {
    return std::tie(b.files, a.position) < std::tie(a.files, b.position);
  });
  std::vector<std::string> phrases;
  std::size_t left = unreadable_.size();
  for (const Group& group : groups) {
    const bool last = phrases.size() == kMostCausesNamed;
    const std::size_t files = last ? left : group.files;
    const char* others = files > group.files ? " for other causes" : "";
    phrases.push_back(files == 1 ? text("{}: {}", group.first, group.cause)
                                 : text("{} files{}, such as {}: {}", files, others, group.first, group.cause));
    left -= files;
    if (last) break;
  }
  return phrases;
}

void DataWatch::warn_of_sameness(Monitor& monitor) {
  constexpr std::string_view kRemedy =
      "The result will not suit real data, whatever is measured on these samples. Give varied, real ones";
  const std::size_t samples = hashes_.size();
  std::ranges::sort(hashes_);
  const std::size_t copies = std::ranges::unique(hashes_).size();
  const bool identical = samples > 1 && copies == samples - 1;
  bool said = false;
  for (const Input& input : inputs_) {
    if (input.flat) {
      monitor.warn(text("'{}' is constant: it never varies within a sample{}. {}", input.name,
                        identical ? text(", and all {} samples are identical copies", samples) : "", kRemedy));
      said = true;
    } else if (input.should_vary && !input.varies && samples > 1 && !identical) {
      monitor.warn(text("'{0}' never varies: it is the same in all {1} samples. Give varied, real values for it",
                        input.name, samples));
    }
  }
  if (identical && !said) {
    monitor.warn(text("the data never varies: all {} samples are identical copies. {}", samples, kRemedy));
  } else if (!identical && copies * kCopiesInSamples >= samples) {
    monitor.warn(text("{} of the {} samples are copies of others, so only {} are distinct. Check how they were made",
                      copies, samples, samples - copies));
  }
}

void DataWatch::report(std::size_t chosen, Monitor& monitor) {
  const std::lock_guard lock(mutex_);
  const std::vector<std::string> skipped = unreadable_groups();
  if (2 * unreadable_.size() > chosen) {
    const std::size_t read = chosen - unreadable_.size();
    fail_input("{} of the data's {} could be read. {}", read == 0 ? "none" : text("only {}", read),
               counted(chosen, "file"), joined(skipped, ". "));
  }
  for (const std::string& files : skipped) monitor.warn("skipped " + files);
  if (hashes_.empty()) return;
  for (const Input& input : inputs_) {
    if (!input.scale) continue;
    if (const auto warning = scale_warning(input.name, *input.scale, input.extremes)) monitor.warn(*warning);
  }
  warn_of_sameness(monitor);
}

}  // namespace octile
