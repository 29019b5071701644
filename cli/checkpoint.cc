#include "checkpoint.h"

#include "octile/quantize.h"

namespace octile::cli {

namespace fs = std::filesystem;

Checkpoint::Checkpoint(Options& options, const Data& data, const fs::path& output)
    : is_ours_(options.checkpoint.empty() || options.resume) {
  const bool only_rounds = options.mode >= Mode::weights8 && options.effort == Effort::quick;
  const bool calibrates = !only_rounds && options.stats.empty();
  if (calibrates && options.checkpoint.empty() && (!data.empty() || options.resume)) {
    options.checkpoint = fs::path(output).concat(".checkpoint");
  }
  path_ = options.checkpoint;
  std::error_code absent;
  written_before_ = fs::last_write_time(path_, absent);
}

void Checkpoint::remove() const {
  std::error_code ignored;
  if (!fs::is_regular_file(path_, ignored)) return;
  if (is_ours_ || fs::last_write_time(path_, ignored) != written_before_) remove_checkpoint(path_);
}

}  // namespace octile::cli
