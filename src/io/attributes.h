#pragma once

// AttributeProto, but for the kinds that need the rest of the model: tensors and bodies.

#include <string_view>

#include "graph/graph.h"
#include "io/wire.h"

namespace octile {

/// The number of the field that holds the attribute's value. 0 for a kind that is only carried along.
int value_field_of(std::string_view message);
/// Numbers, strings and lists of them. Any other kind comes back opaque.
Attribute parse_plain_attribute(std::string_view message);

wire::Message encode_plain_attribute(std::string_view name, const Attribute& attribute);
/// An attribute whose value is a message, in the field of that number.
wire::Message encode_attribute(std::string_view name, int number, const wire::Message& value);

}  // namespace octile
