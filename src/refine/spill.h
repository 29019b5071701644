#pragma once

#include <cstdint>
#include <memory>

#include "base/files.h"
#include "graph/graph.h"

namespace octile {

/// Moves rewritten weights to mapped temporary files once they add up, so that memory holds weights once, as it does
/// for those that are mapped from the model. A file lasts as long as its tensor.
class Spiller {
 public:
  void offer(Graph& graph, ValueId weight);

 private:
  std::uint64_t held_ = 0;
  std::uint64_t files_ = 0;
  std::shared_ptr<TemporaryFolder> folder_;
};

}  // namespace octile
