#pragma once

// Weights that are still views into the user's files.

#include <memory>
#include <string_view>
#include <vector>

#include "base/file_watch.h"
#include "graph/graph.h"

namespace octile {

/// Each of the user's files that the graph's weights are mapped from.
std::vector<std::shared_ptr<FileWatch>> files_behind(const Graph& graph);

/// Throws if one of those files has changed, so that the weights are no longer the ones that were read.
void require_unchanged(const Graph& graph);

/// Frees tensors from the user's files by copying those that are mapped: to memory if they are small, and otherwise to
/// a temporary file. Where there is no room for that they stay mapped. Throws if a file, which holds `what`, changed.
void detach_tensors(std::vector<Tensor*> tensors, std::string_view what);

/// The same for the weights that a graph uses.
void detach_weights(Graph& graph);

}  // namespace octile
