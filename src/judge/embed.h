#pragma once

#include "judge/task_judge.h"

namespace octile::judging {

/// Whether an output looks like a vector, or a sequence of vectors, that is used by its direction.
bool shows_embedding(const Clues& clues, std::size_t output);

SharedTaskJudge find_embedder(const Clues& clues);

}  // namespace octile::judging
