#include "graph/equal_constants.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "graph/convert.h"

namespace octile {
namespace {

constexpr std::size_t kLeastSharedBytes = 4096, kHashedElements = 32;
// Constants that only start alike, as those with many zeros do, must not all be compared with each other.
constexpr std::size_t kMostAlike = 8;

std::size_t element_bytes(const Tensor& tensor) { return static_cast<std::size_t>(bits_of(tensor.type())) / 8; }

/// The bytes of an element, counted in the order of the matrix's transpose if asked.
std::span<const std::byte> element_at(const Tensor& tensor, std::size_t index, bool transposed) {
  if (transposed) {
    const auto rows = static_cast<std::size_t>(tensor.shape()[0]);
    index = (index % rows * (tensor.size() / rows)) + (index / rows);
  }
  return tensor.bytes().subspan(index * element_bytes(tensor), element_bytes(tensor));
}

std::uint64_t leading_hash(const Tensor& tensor, bool transposed) {
  std::uint64_t hash = tensor.size();
  for (std::size_t i = 0; i < kHashedElements; ++i) hash = hash_bytes(element_at(tensor, i, transposed), hash);
  release_mapped(tensor);
  return hash;
}

bool are_equal(const Tensor& a, const Tensor& b, bool transposed) {
  Shape shape = b.shape();
  if (transposed) std::ranges::reverse(shape);
  if (a.type() != b.type() || a.shape() != shape) return false;
  bool equal = transposed || std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
  const std::byte *first = a.bytes().data(), *second = b.bytes().data();
  const std::size_t size = element_bytes(a), rows = static_cast<std::size_t>(shape[0]), columns = a.size() / rows;
  for (std::size_t row = 0; transposed && equal && row < rows; ++row) {
    for (std::size_t column = 0; equal && column < columns; ++column)
      equal = std::memcmp(first + (((row * columns) + column) * size), second + (((column * rows) + row) * size),
                          size) == 0;
  }
  release_mapped(a);
  release_mapped(b);
  return equal;
}

ValueId find_original(const Graph& graph, const std::map<std::uint64_t, std::vector<ValueId>>& known, ValueId id,
                      bool transposed) {
  const Tensor& copy = *graph.constant(id);
  const auto alike = known.find(leading_hash(copy, transposed));
  if (alike == known.end()) return kNone;
  const auto found = std::ranges::find_if(
      alike->second, [&](ValueId each) { return are_equal(*graph.constant(each), copy, transposed); });
  return found == alike->second.end() ? kNone : *found;
}

}  // namespace

bool EqualConstants::is_candidate(ValueId id) const {
  const Value& value = graph_.value(id);
  return value.is_constant() && value.constant.bytes().size() >= kLeastSharedBytes &&
         bits_of(value.constant.type()) >= 8 && !value.uses().empty() && !value.is_output();
}

void EqualConstants::remember(ValueId id) {
  std::vector<ValueId>& alike = known_[leading_hash(*graph_.constant(id), false)];
  if (alike.size() < kMostAlike) alike.push_back(id);
}

ValueId EqualConstants::original_of(ValueId id) const { return find_original(graph_, known_, id, false); }

ValueId EqualConstants::transposed_original_of(ValueId id) const {
  return graph_.constant(id)->shape().size() == 2 ? find_original(graph_, known_, id, true) : kNone;
}

}  // namespace octile
