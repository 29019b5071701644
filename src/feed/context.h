#pragma once

#include <filesystem>
#include <functional>

#include "base/monitor.h"
#include "octile/options.h"
#include "runtime/session.h"

namespace octile {

/// The model that feeds are made for.
struct FeedContext {
  const Graph& model;
  std::filesystem::path path;  ///< empty for a model given as bytes
  const Options& options;
  SessionSettings session;
  Monitor& monitor;
  /// If set, it is called before the model is loaded to run a feed, and throws if that would not fit in memory.
  std::function<void(const Sample&)> admit;
};

}  // namespace octile
