#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/job.h"

namespace octile {

struct FixedShapes {
  std::vector<std::string> shapes;  ///< as --input-shape takes them
  Data data;                        ///< in place of the user's, which may have been read
  bool are_feeds = false;           ///< text has been turned into tokens already
  std::string note;
};

/// For a target that takes no open shapes: those that the data has. Tokens of several lengths are padded to the
/// longest, or to the length that was given. Nothing if the job will do as it is. Throws if the data does not settle
/// the shapes.
std::optional<FixedShapes> shapes_from_data(Job& job, const ModelSource& model, const Data& data);

}  // namespace octile
