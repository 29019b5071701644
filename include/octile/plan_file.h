#pragma once

// Saving a plan, changing it, and applying it again without calibration.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "octile/export.h"
#include "octile/quantize.h"

namespace octile {

/// A plan as it was saved, and the changes that were made to it since. Add to the changes freely.
struct SavedPlan {
  Plan plan;
  std::map<std::string, Precision> precisions;  ///< changes, by node name
  std::map<std::string, Range> ranges;          ///< changes, by tensor name
  std::string options;                          ///< that shaped the float graph and the target, as a config file
  std::string target_file;                      ///< its content, unless the target is built in
  std::vector<std::filesystem::path> files;     ///< that it was loaded from, which no result may replace
};

/// Writes JSON to read and edit at `path`, and the scales and rounded weights at `path` + ".data". Atomic.
/// Refuses to replace a file that the run read, other than a plan that it applied.
OCTILE_API void save_plan(const Result& result, const std::filesystem::path& path);

/// Throws an input error that names the entry, for a file that is damaged or was edited where that has no effect.
OCTILE_API SavedPlan load_plan(const std::filesystem::path& path);

/// Without changes, the very model that the plan was saved from. The data only serves the final check, so `options`
/// may set just how to read it, the resources and `no_verify`. Throws if the plan was made for another model.
OCTILE_API Result apply(const ModelSource& model, const SavedPlan& plan, const Data& data = {},
                        const Options& options = {}, const Control& control = {});

/// Throws if the result of applying the plan could not be saved at `path`.
OCTILE_API void check_output(const std::filesystem::path& path, const ModelSource& model, const SavedPlan& plan);

}  // namespace octile
