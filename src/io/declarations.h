#pragma once

// ValueInfoProto, the message that declares a value's name, type and shape.

#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "io/wire.h"

namespace octile {

struct Declared {
  DataType type = DataType::undefined;  ///< undefined unless it is a tensor
  std::optional<Dimensions> shape;      ///< a size of 0 or less is open
  bool has_zero = false;                ///< a size was given as 0, which runtimes take literally
};

Declared parse_declaration(std::string_view message);
std::string without_type(std::string_view declaration);

/// The value's own declaration under that name. Where it has none, or one with no type, its type and shape are used.
wire::Message encode_declaration(const Value& value, std::string_view name);
/// From the value's type and shape alone.
wire::Message encode_value_info(const Value& value, bool with_symbols);

}  // namespace octile
