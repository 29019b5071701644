#include "checkpoint.h"

#include "octile/error.h"

namespace octile::cli {

namespace fs = std::filesystem;

Checkpoint::Checkpoint(Options& options, const Data& data, const fs::path& output)
    : is_ours_(options.checkpoint.empty() || options.resume) {
  const bool calibrates = options.mode != Mode::weights4 && options.mode != Mode::weights8;
  if (calibrates && options.checkpoint.empty() && (!data.empty() || options.resume)) {
    options.checkpoint = fs::path(output).concat(".checkpoint");
  }
  path_ = options.checkpoint;
  if (path_.empty()) return;
  std::error_code failure;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path_, failure), failure);
  if (!failure && resolved == fs::weakly_canonical(fs::absolute(output, failure), failure)) {
    throw Error(ErrorKind::input, "--checkpoint names the output file; choose another");
  }
  written_before_ = fs::last_write_time(path_, failure);
}

void Checkpoint::remove() const {
  std::error_code ignored;
  if (!fs::is_regular_file(path_, ignored)) return;
  if (is_ours_ || fs::last_write_time(path_, ignored) != written_before_) fs::remove(path_, ignored);
}

}  // namespace octile::cli
