#include "api/advice.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "base/text.h"
#include "data/plausibility.h"
#include "graph/convert.h"

namespace octile {
namespace {

/// Whether the kept images are of another scale than the model's first layer suggests.
bool is_wrongly_scaled(const Graph& model, const StatisticsData& statistics) {
  return std::ranges::any_of(model.inputs(), [&](ValueId id) {
    const std::string& name = model.value(id).name();
    Census seen;
    for (const KeptSample& kept : statistics.kept) {
      const auto found = kept.sample.find(name);
      if (found != kept.sample.end() && is_float(found->second.type()) && found->second.shape().size() == 4)
        seen.merge(take_census(converted(found->second, DataType::float32).values<float>()));
    }
    const std::optional<PixelScale> expected = seen.any_finite() ? expected_scale(model, name) : std::nullopt;
    return expected && scale_warning(name, *expected, seen);
  });
}

std::vector<std::string> remedies(const Job& job, const Report& report) {
  const Options& options = job.options;
  const bool has_data = !report.verification->synthetic;
  std::vector<std::string> found;
  if (options.effort == Effort::quick && has_data) found.emplace_back("--effort standard");
  // A compiler takes no word on which layers stay float.
  if (job.target.runtime.compiles) return found;
  if (options.mode == Mode::weights4) found.emplace_back("--mode weights8");
  if (options.quantize_all) {
    found.emplace_back("leaving out --quantize-all");
  } else if (has_data && !options.min_sqnr && options.mode != Mode::weights8) {
    found.emplace_back("--min-sqnr");
  }
  if (!report.worst_layers.empty()) found.emplace_back("--exclude for the worst layers");
  return found;
}

}  // namespace

std::string advice_for(const Job& job, const ResultState& result) {
  const Report& report = result.report;
  std::vector<std::string> sentences, worst;
  if (report.verification->synthetic) {
    sentences.emplace_back("The samples were invented, and real ones may fare better or worse: give --data");
  } else if (is_wrongly_scaled(job.original, result.statistics)) {
    sentences.emplace_back(
        "The images are not of the scale that the model seems to expect, so check that they are "
        "preprocessed as in training");
  }
  for (const LayerHarm& harm : report.worst_layers) worst.push_back(harm.node);
  if (!worst.empty()) sentences.push_back(text("The worst layers are {}", listed(worst)));
  if (const std::vector<std::string> found = remedies(job, report); !found.empty())
    sentences.push_back("Try " + joined(found, ", or "));
  if (worst.empty() && !job.target.runtime.compiles) sentences.emplace_back("The HTML report shows which layers hurt");
  return joined(sentences, ". ");
}

}  // namespace octile
