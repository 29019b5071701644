#pragma once

#include "judge/task_judge.h"

namespace octile::judging {

/// A recogniser of text or speech whose frames are decoded by dropping repeats and blanks.
SharedTaskJudge find_ctc_recogniser(const Clues& clues);

}  // namespace octile::judging
