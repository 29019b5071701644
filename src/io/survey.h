#pragma once

// What is learnt about a file before a graph is built from it.

#include <string>
#include <string_view>

#include "io/messages.h"

namespace octile {

/// Throws, with the remedy, if the bytes are too many or are recognisably something other than ONNX.
void refuse_other_formats(std::string_view bytes, const std::string& label);

/// Throws if the model would be over the limit on nodes or nesting, without expanding its functions.
/// Returns the names that it gives to nodes.
Views survey_nodes(const ModelMessage& model);

[[noreturn]] void fail_too_many_nodes(const std::string& label);
[[noreturn]] void fail_too_deep(const std::string& label);

}  // namespace octile
