#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/bytes.h"

namespace octile {

struct SampleList {
  std::vector<std::string> found;    ///< UTF-8 names, in the list's order; never empty
  std::vector<std::string> missing;  ///< lines that name no file
};

/// Reads a text file with one sample on each line. A name may hold spaces and commas and may have other columns
/// beside it, so `exists` decides where it ends. Throws, naming `label`, if no line names a file.
SampleList parse_sample_list(Bytes file, const std::string& label,
                             const std::function<bool(const std::string&)>& exists);

}  // namespace octile
