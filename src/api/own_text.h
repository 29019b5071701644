#pragma once

#include "api/job.h"

namespace octile {

/// Text that the model writes itself, for a decoder that was given no data. Empty for other models, and where the
/// options have no use for it.
Data own_text(Job& job, const ModelSource& model, Steps steps);

}  // namespace octile
