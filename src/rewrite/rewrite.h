#pragma once

// Rewrites for speed: each gives the float model a form that computes the same, and that a runtime runs faster once it
// is quantized. docs/rewrites.md describes them.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "rewrite/lineage.h"

namespace octile {

struct Rewritten {
  Graph graph;                    ///< a value that keeps its name keeps its contents
  std::vector<std::string> made;  ///< the rewrites that found something to change
  std::vector<Lineage> lineages;  ///< each after those of its sources
};

/// The one rewrite that is for accuracy. The recipe asks for it, and no option or target names it.
inline constexpr std::string_view kVocabularySplit = "vocabulary";

/// Those for speed, in the order in which they are made.
std::vector<std::string> rewrite_names();
/// Throws for a name that is none of those. `where` starts the message.
void check_rewrite_names(std::span<const std::string> names, const std::string& where);

struct RewriteRequest {
  std::vector<std::string> names;
  std::vector<std::string> spared;  ///< nodes to leave as they are, besides the frozen ones
};

/// Rewrites the main graph. If that changes anything, the model's metadata records how.
Rewritten rewrite(const Graph& prepared, const RewriteRequest& request, Monitor& monitor);

struct RewriteRecord {
  RewriteRequest request;           ///< that makes the same graph again
  std::vector<std::string> frozen;  ///< the nodes that preparing left alone too
  /// By node: the names of the user's nodes and values that are gone, and that it stands for.
  std::map<std::string, std::vector<std::string>> successors;
};

/// From the metadata of a rewritten model, or of its quantized form.
std::optional<RewriteRecord> recorded_rewrites(const Graph& graph);

}  // namespace octile
