#include "io/wire.h"

#include <algorithm>

#include "base/platform/system.h"
#include "io/limits.h"

namespace octile::wire {
namespace {

std::string_view take(std::string_view& rest, std::uint64_t count) {
  if (count > rest.size()) throw Malformed("it ends in the middle of a field");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::string_view characters(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(take(rest, 1)[0]);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw Malformed("it holds a number that is too long");
}

Fields& Fields::operator++() {
  field_ = {};
  if (rest_.empty()) return *this;
  const std::string_view start = rest_;
  const std::uint64_t tag = take_varint(rest_);
  if (tag < 8 || tag >> 32 != 0) throw Malformed("it holds a field with an impossible number");
  field_.number = static_cast<int>(tag >> 3);
  field_.kind = static_cast<Kind>(tag & 7);
  const std::string_view payload = rest_;
  switch (field_.kind) {
    case Kind::varint:
      field_.integer = static_cast<std::int64_t>(take_varint(rest_));
      field_.bytes = payload.substr(0, payload.size() - rest_.size());
      break;
    case Kind::fixed64:
      field_.bytes = take(rest_, 8);
      break;
    case Kind::fixed32:
      field_.bytes = take(rest_, 4);
      break;
    case Kind::bytes:
      field_.bytes = take(rest_, take_varint(rest_));
      break;
    default:
      throw Malformed("it holds a field of an unknown kind");
  }
  field_.whole = start.substr(0, start.size() - rest_.size());
  return *this;
}

Field find(std::string_view message, int number) {
  Field found;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field;
  }
  return found;
}

void append_integers(const Field& field, std::vector<std::int64_t>& values) {
  for (std::string_view rest = field.bytes; !rest.empty();) {
    values.push_back(static_cast<std::int64_t>(take_varint(rest)));
  }
}

void Message::varint(std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
  bytes_.push_back(static_cast<char>(value));
}

Message& Message::integer(int number, std::int64_t value) {
  tag(number, Kind::varint);
  varint(static_cast<std::uint64_t>(value));
  return *this;
}

Message& Message::real(int number, float value) {
  tag(number, Kind::fixed32);
  return fields(characters(std::as_bytes(std::span(&value, 1))));
}

Message& Message::bytes(int number, std::string_view value) {
  tag(number, Kind::bytes);
  varint(value.size());
  return fields(value);
}

Message& Message::tensor(int number, const Tensor& value) {
  if (value.bytes().size() < kLargeTensorBytes) return bytes(number, characters(value.bytes()));
  tag(number, Kind::bytes);
  varint(value.bytes().size());
  tensors_.emplace_back(bytes_.size(), value);
  tensor_bytes_ += value.bytes().size();
  return *this;
}

Message& Message::message(int number, const Message& value) {
  tag(number, Kind::bytes);
  varint(value.size());
  for (const auto& [place, tensor] : value.tensors_) tensors_.emplace_back(bytes_.size() + place, tensor);
  tensor_bytes_ += value.tensor_bytes_;
  return fields(value.bytes_);
}

Message& Message::fields(std::string_view encoded) {
  bytes_.append(encoded);
  return *this;
}

void Message::stream(const std::function<void(std::string_view)>& sink) const {
  const std::string_view all = bytes_;
  std::size_t done = 0;
  for (const auto& [place, tensor] : tensors_) {
    sink(all.substr(done, place - done));
    wire::stream(tensor, sink);
    done = place;
  }
  sink(all.substr(done));
}

std::string Message::str() const {
  std::string all;
  all.reserve(size());
  stream([&](std::string_view piece) { all.append(piece); });
  return all;
}

void stream(const Tensor& tensor, const std::function<void(std::string_view)>& sink) {
  constexpr std::size_t kPiece = std::size_t{4} << 20;
  for (std::span<const std::byte> rest = tensor.bytes(); !rest.empty();) {
    const std::span<const std::byte> piece = rest.first(std::min(rest.size(), kPiece));
    sink(characters(piece));
    if (tensor.origin() != nullptr) platform::release_pages(piece);
    rest = rest.subspan(piece.size());
  }
}

}  // namespace octile::wire
