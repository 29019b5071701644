#include "pipeline/compress.h"

#include "base/fail.h"

namespace octile {

Result compress_weights(Job&, const Data&) { fail_input("the weight-only modes are not available"); }

void add_recurrent_cells(const Job&, const Graph&, Plan&) {}

}  // namespace octile
