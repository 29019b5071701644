#pragma once

// The flag --html-samples, which `quantize` and `compare` share.

#include <charconv>
#include <cstddef>
#include <string>

#include "job.h"
#include "octile/error.h"
#include "octile/html.h"

namespace octile::cli {

inline Parameter html_samples_parameter() {
  return {"--html-samples", "N", "Put the N samples that changed most into the report, with both models' answers."};
}

/// 0 if the flag was not given.
inline std::size_t html_samples(const Job& job) {
  if (!job.has("--html-samples")) return 0;
  if (!job.has("--html")) throw Error(ErrorKind::input, "--html-samples has no effect without --html; add that");
  if (job.options().no_verify || (job.data().empty() && job.options().stats.empty()))
    throw Error(ErrorKind::input, "--html-samples shows samples of the check, so it needs --data, and no --no-verify");
  const std::string word = job.word("--html-samples");
  std::size_t count = 0;
  const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), count);
  if (failure != std::errc() || end != word.data() + word.size() || count > kMostHtmlSamples) {
    throw Error(ErrorKind::input, "--html-samples takes a whole number from 0 to " + std::to_string(kMostHtmlSamples) +
                                      ", not '" + word + "'");
  }
  return count;
}

}  // namespace octile::cli
