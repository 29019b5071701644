#include "data/record.h"

#include "data/listing.h"
#include "octile/error.h"

namespace octile {

std::vector<std::filesystem::path> sample_files(const std::filesystem::path& data) {
  Monitor silent;
  try {
    return files_of(data, silent);
  } catch (const Error&) {
    return {};
  }
}

void record_samples(const std::filesystem::path& data, RunFiles& files) {
  files.add_inputs("part of the data", data, sample_files);
}

}  // namespace octile
