#pragma once

// Protobuf's wire format. Protobuf's own classes own their bytes, so they would copy every weight.

#include <bit>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "octile/tensor.h"

namespace octile::wire {

static_assert(std::endian::native == std::endian::little, "weights are viewed as ONNX stores them");

struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Kind : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

struct Field {
  int number = 0;
  Kind kind = Kind::varint;
  std::int64_t integer = 0;  ///< of a varint
  std::string_view bytes;    ///< the payload; for a varint, as it is encoded
  std::string_view whole;    ///< with its tag
};

/// Removes a varint from the front of `rest`.
std::uint64_t take_varint(std::string_view& rest);

/// A message's fields, for one range-for loop. Throws Malformed.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) { ++*this; }

  Fields begin() const { return *this; }
  static std::nullptr_t end() { return nullptr; }
  bool operator==(std::nullptr_t) const { return field_.number == 0; }
  const Field& operator*() const { return field_; }
  Fields& operator++();

 private:
  std::string_view rest_;
  Field field_;
};

/// The last field of that number, which is the one that counts. Its number is 0 if there is none.
Field find(std::string_view message, int number);
/// Adds one occurrence of a repeated integer field, packed or not.
void append_integers(const Field& field, std::vector<std::int64_t>& values);

/// A message being written. It refers to tensors' bytes rather than holding them.
class Message {
 public:
  Message& integer(int number, std::int64_t value);
  Message& real(int number, float value);
  Message& bytes(int number, std::string_view value);
  Message& tensor(int number, const Tensor& value);
  Message& message(int number, const Message& value);
  /// Fields that are encoded already.
  Message& fields(std::string_view encoded);

  std::uint64_t size() const { return bytes_.size() + tensor_bytes_; }
  void stream(const std::function<void(std::string_view)>& sink) const;
  std::string str() const;

 private:
  void varint(std::uint64_t value);
  void tag(int number, Kind kind) { varint(static_cast<std::uint64_t>(number) << 3 | static_cast<unsigned>(kind)); }

  std::string bytes_;
  std::vector<std::pair<std::size_t, Tensor>> tensors_;  // each with its place in bytes_
  std::uint64_t tensor_bytes_ = 0;
};

/// Hands over a tensor's bytes in pieces, and drops each piece's pages afterwards if they are mapped.
void stream(const Tensor& tensor, const std::function<void(std::string_view)>& sink);

}  // namespace octile::wire
