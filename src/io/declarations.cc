#include "io/declarations.h"

#include "base/fail.h"
#include "io/fields.h"
#include "io/limits.h"

namespace octile {
namespace {

namespace type_field = field::type;

wire::Message encode_type(const Value& value, bool with_symbols) {
  wire::Message tensor;
  tensor.integer(type_field::kElement, static_cast<std::int64_t>(value.type));
  if (value.shape) {
    wire::Message shape;
    for (const Dimension& dimension : *value.shape) {
      wire::Message one;
      if (dimension.known()) {
        one.integer(type_field::kSize, dimension.size);
      } else if (with_symbols && !dimension.symbol.empty()) {
        one.bytes(type_field::kSymbol, dimension.symbol);
      }
      shape.message(type_field::kDimension, one);
    }
    tensor.message(type_field::kShape, shape);
  }
  return wire::Message().message(type_field::kTensor, tensor);
}

}  // namespace

Declared parse_declaration(std::string_view message) {
  const std::string_view tensor =
      wire::find(wire::find(message, field::value_info::kType).bytes, type_field::kTensor).bytes;
  Declared declared{.type = static_cast<DataType>(wire::find(tensor, type_field::kElement).integer)};
  const wire::Field shape = wire::find(tensor, type_field::kShape);
  if (shape.number == 0) return declared;
  Dimensions& dimensions = declared.shape.emplace();
  for (const wire::Field& field : wire::Fields(shape.bytes)) {
    if (field.number != type_field::kDimension) continue;
    if (dimensions.size() == kMostRank) {
      fail_limit("the value '{}' has more than {} dimensions, which is the limit",
                 wire::find(message, field::value_info::kName).bytes, kMostRank);
    }
    const wire::Field size = wire::find(field.bytes, type_field::kSize);
    declared.has_zero |= size.number != 0 && size.integer == 0;
    dimensions.push_back(
        {size.integer > 0 ? size.integer : -1, std::string(wire::find(field.bytes, type_field::kSymbol).bytes)});
  }
  return declared;
}

std::string without_type(std::string_view declaration) {
  std::string rest;
  for (const wire::Field& field : wire::Fields(declaration)) {
    if (field.number != field::value_info::kType) rest.append(field.whole);
  }
  return rest;
}

wire::Message encode_declaration(const Value& value, std::string_view name) {
  wire::Message message;
  message.bytes(field::value_info::kName, name);
  if (const wire::Field type = wire::find(value.declaration, field::value_info::kType); !type.bytes.empty()) {
    message.fields(type.whole);
  } else if (value.type != DataType::undefined) {
    message.message(field::value_info::kType, encode_type(value, true));
  }
  for (const wire::Field& field : wire::Fields(value.declaration)) {
    if (field.number > field::value_info::kType) message.fields(field.whole);
  }
  return message;
}

wire::Message encode_value_info(const Value& value, bool with_symbols) {
  return wire::Message()
      .bytes(field::value_info::kName, value.name())
      .message(field::value_info::kType, encode_type(value, with_symbols));
}

}  // namespace octile
