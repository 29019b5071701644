#include "io/attributes.h"

#include <cstring>

#include "io/fields.h"

namespace octile {
namespace {

namespace attribute_field = field::attribute;

bool holds_value(std::int64_t number) {
  return number >= attribute_field::kFloat && number <= attribute_field::kStrings;
}

std::vector<float> floats_in(std::string_view message, int number) {
  std::vector<float> values;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number != number || field.bytes.empty()) continue;
    if (field.bytes.size() % sizeof(float) != 0) throw wire::Malformed("it has an attribute with a broken number");
    const std::size_t before = values.size();
    values.resize(before + field.bytes.size() / sizeof(float));
    std::memcpy(&values[before], field.bytes.data(), field.bytes.size());
  }
  return values;
}

/// Writes the value and returns the number of its field.
int put_value(wire::Message& message, const Attribute& attribute) {
  if (const auto* value = std::get_if<std::int64_t>(&attribute)) {
    message.integer(attribute_field::kInt, *value);
    return attribute_field::kInt;
  }
  if (const auto* value = std::get_if<float>(&attribute)) {
    message.real(attribute_field::kFloat, *value);
    return attribute_field::kFloat;
  }
  if (const auto* value = std::get_if<std::string>(&attribute)) {
    message.bytes(attribute_field::kString, *value);
    return attribute_field::kString;
  }
  if (const auto* values = std::get_if<std::vector<std::int64_t>>(&attribute)) {
    for (const std::int64_t value : *values) message.integer(attribute_field::kInts, value);
    return attribute_field::kInts;
  }
  if (const auto* values = std::get_if<std::vector<float>>(&attribute)) {
    for (const float value : *values) message.real(attribute_field::kFloats, value);
    return attribute_field::kFloats;
  }
  for (const std::string& value : std::get<std::vector<std::string>>(attribute))
    message.bytes(attribute_field::kStrings, value);
  return attribute_field::kStrings;
}

}  // namespace

int value_field_of(std::string_view message) {
  int present = 0;
  std::int64_t type = 0;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == attribute_field::kType) type = field.integer;
    if (holds_value(field.number)) present = field.number;
  }
  if (type == 0) return present;
  const int number = static_cast<std::uint8_t>(type) + attribute_field::kTypeOffset;
  return holds_value(number) ? number : 0;
}

Attribute parse_plain_attribute(std::string_view message) {
  switch (value_field_of(message)) {
    case attribute_field::kInt:
      return wire::find(message, attribute_field::kInt).integer;
    case attribute_field::kFloat: {
      const std::vector<float> values = floats_in(message, attribute_field::kFloat);
      return values.empty() ? 0.0F : values.back();
    }
    case attribute_field::kString:
      return std::string(wire::find(message, attribute_field::kString).bytes);
    case attribute_field::kFloats:
      return floats_in(message, attribute_field::kFloats);
    case attribute_field::kInts: {
      std::vector<std::int64_t> values;
      for (const wire::Field& field : wire::Fields(message)) {
        if (field.number == attribute_field::kInts) wire::append_integers(field, values);
      }
      return values;
    }
    case attribute_field::kStrings: {
      std::vector<std::string> values;
      for (const wire::Field& field : wire::Fields(message)) {
        if (field.number == attribute_field::kStrings) values.emplace_back(field.bytes);
      }
      return values;
    }
    default:
      return OpaqueAttribute{std::string(message)};
  }
}

wire::Message encode_plain_attribute(std::string_view name, const Attribute& attribute) {
  wire::Message message;
  message.bytes(attribute_field::kName, name);
  if (const auto* opaque = std::get_if<OpaqueAttribute>(&attribute)) {
    for (const wire::Field& field : wire::Fields(opaque->bytes)) {
      if (field.number != attribute_field::kName) message.fields(field.whole);
    }
    return message;
  }
  const int number = put_value(message, attribute);
  message.integer(attribute_field::kType, number - attribute_field::kTypeOffset);
  return message;
}

wire::Message encode_attribute(std::string_view name, int number, const wire::Message& value) {
  wire::Message message;
  message.bytes(attribute_field::kName, name)
      .message(number, value)
      .integer(attribute_field::kType, number - attribute_field::kTypeOffset);
  return message;
}

}  // namespace octile
