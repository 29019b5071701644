#include "emit/blocks.h"

namespace octile {

std::int64_t opset_for_blocks(const Plan&, const Target&) { return 0; }

bool write_special_weights(Writer&, const Site&) { return false; }

}  // namespace octile
