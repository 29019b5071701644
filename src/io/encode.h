#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "io/wire.h"

namespace octile {

struct ExternalPlace {
  std::string location;
  std::uint64_t offset = 0;
};

/// Decides where a large tensor is kept; nothing keeps it in the message.
/// `initializer` is its name if it is an initializer of the main graph, and empty otherwise.
using PlaceTensor = std::function<std::optional<ExternalPlace>(const Tensor& tensor, const std::string& initializer)>;

/// The graph as a ModelProto. The same graph always gives the same bytes.
wire::Message encode_model(const Graph& graph, const PlaceTensor& place = {});

/// A TensorProto, without its elements if they are kept at `place`.
wire::Message encode_tensor(const Tensor& tensor, std::string_view name,
                            const std::optional<ExternalPlace>& place = {});

}  // namespace octile
