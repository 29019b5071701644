#pragma once

#include <utility>

#include "backends/backend.h"
#include "backends/kendryte/compile.h"

namespace octile {

/// Hands nncase a refined float model and its ranges, and lets it place the quantizers.
class KendryteBackend final : public Backend {
 public:
  explicit KendryteBackend(KendryteExtras extras = {}) : extras_(std::move(extras)) {}

  void check(const Graph& prepared, const Target& target, const Options& options, Monitor& monitor) const override {
    check_kendryte(target.name, prepared, options, monitor.stop_token());
  }
  Artifact finish(Graph equalised, Plan& plan, const Build& build) const override;

 private:
  KendryteExtras extras_;
};

}  // namespace octile
