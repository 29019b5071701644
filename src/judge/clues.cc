#include "judge/clues.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/convert.h"

namespace octile::judging {
namespace {

constexpr std::size_t kSamplesStudied = 8;

/// The quoted words of a Python or JSON list, or the values of a dictionary: {0: 'person', 1: "dog's bed"}.
std::vector<std::string> quoted_values(std::string_view listing) {
  std::vector<std::string> values;
  for (std::size_t open = listing.find_first_of("'\""); open != std::string_view::npos;) {
    std::size_t close = open + 1;
    std::string value;
    for (; close < listing.size() && listing[close] != listing[open]; ++close) {
      if (listing[close] == '\\' && close + 1 < listing.size()) ++close;
      value += listing[close];
    }
    const std::size_t next = listing.find_first_not_of(' ', close + 1);
    if (next == std::string_view::npos || listing[next] != ':') values.push_back(std::move(value));
    open = listing.find_first_of("'\"", close + 1);
  }
  return values;
}

std::span<const Sample> studied_samples(std::span<const Sample> feeds, std::size_t answered) {
  if (feeds.empty() || answered == 0) fail_internal("a judge needs at least one sample with its outputs");
  return feeds.first(std::min({feeds.size(), answered, kSamplesStudied}));
}

}  // namespace

Clues::Clues(const Graph& graph, std::span<const Sample> feeds, std::span<const Outputs> outputs)
    : model(graph),
      samples(studied_samples(feeds, outputs.size())),
      inputs(graph, samples.front()),
      roles(find_roles(graph, samples.front(), outputs.front())) {
  for (const Outputs& each : outputs.first(samples.size())) references.push_back(as_floats(each, roles.size()));
  for (std::size_t i = 0; i < roles.size(); ++i) {
    if (!references.front()[i].defined()) roles[i] = Role::unreadable;
  }
  for (const std::string_view key : {"names", "labels", "classes", "id2label"}) {
    if (class_names.empty()) class_names = quoted_values(metadata(key));
  }
}

std::vector<std::size_t> Clues::outputs_with(Role role) const {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    const auto steady = [&](const Outputs& each) {
      return each[i].size() > 0 && each[i].shape().size() == shape(i).size();
    };
    if (roles[i] == role && std::ranges::all_of(references, steady)) found.push_back(i);
  }
  return found;
}

bool Clues::keeps_size(std::size_t output, std::size_t axis) const {
  return std::ranges::all_of(references, [&](const Outputs& each) {
    return axis < each[output].shape().size() && each[output].shape()[axis] == shape(output)[axis];
  });
}

bool Clues::is_linear(std::size_t output) const {
  return is_any_of(origin(output), {"Gemm", "MatMul", "Conv", "ConvTranspose", "MatMulNBits"});
}

std::string Clues::metadata(std::string_view key) const {
  for (const auto& [name, value] : model.facts.metadata) {
    if (name == key) return value;
  }
  return "";
}

Outputs as_floats(const Outputs& outputs, std::size_t count) {
  Outputs floats(count);
  for (std::size_t i = 0; i < std::min(count, outputs.size()); ++i) {
    const DataType type = outputs[i].type();
    if (is_float(type) || (outputs[i].defined() && type != DataType::string && type <= DataType::uint64))
      floats[i] = converted(outputs[i], DataType::float32);
  }
  return floats;
}

std::string class_label(std::span<const std::string> names, int index) {
  return index >= 0 && index < std::ssize(names) ? names[index] : std::to_string(index);
}

}  // namespace octile::judging
