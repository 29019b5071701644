// The check of an encoder and a decoder together, in which each one's errors meet the other's.

#include <algorithm>
#include <limits>

#include "api/folder_data.h"
#include "backends/saved.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "calibrate/budget.h"
#include "feed/stored_feeds.h"
#include "feed/text.h"
#include "graph/parts.h"
#include "verify/laps.h"

namespace octile {
namespace {

constexpr std::size_t kTimedSamples = 3, kTimedRounds = 2;

/// Both sides decode the float models' tokens, so that they do the same work.
double ms_for_a_sample(const EncoderDecoder& models, std::span<const Transcript> transcripts) {
  const Clocks clocks = system_clocks();
  transcripts = transcripts.first(std::min(kTimedSamples, transcripts.size()));
  double total = 0;
  for (const Transcript& each : transcripts) {
    const Sample feed = taken_back(each.feed);
    double best = std::numeric_limits<double>::infinity();
    for (std::size_t round = 0; round < kTimedRounds; ++round) {
      const double start = clocks.now().wall;
      models.decode(models.encode(feed), &each.tokens);
      best = std::min(best, clocks.now().wall - start);
    }
    total += best;
  }
  return 1000 * total / static_cast<double>(transcripts.size());
}

std::vector<std::vector<std::string>> spelt_as_numbers(const std::vector<Tokens>& texts) {
  std::vector<std::vector<std::string>> all;
  for (const Tokens& each : texts) {
    std::vector<std::string>& numbers = all.emplace_back();
    for (const std::int64_t id : std::span(each.ids).subspan(1)) numbers.push_back(std::to_string(id));
  }
  return all;
}

}  // namespace

TranscriptCheck check_transcripts(const FolderLayout& floats, const std::filesystem::path& result,
                                  const FolderData& data, const Options& options, Monitor& monitor) {
  const SessionSettings session{
      .threads = allowed_threads(options), .op_libraries = options.op_library, .stop = monitor.stop_token()};
  const std::size_t count = data.to_check.size();
  TranscriptCheck check{.result = utf8(result), .samples = count, .held_out = data.held_out};
  Stage stage(monitor, "Transcribing", count, "sample");
  // The result may lie in a folder that is about to move, so its files stay out of the run's record.
  Monitor own({.stop = monitor.stop_token()});
  RuntimeFacts runtime;
  std::vector<Tokens> texts;
  std::string tokenizer;
  {
    std::vector<std::unique_ptr<SavedResult>> saved;
    const auto load = [&](const ModelFile& file) {
      runtime = saved.emplace_back(std::make_unique<SavedResult>(result / file.name, file.graph, own))->runtime();
      return saved.back()->load(session);
    };
    const EncoderDecoder quantized(floats, load, monitor);
    for (const Transcript& each : data.to_check) {
      texts.push_back(each.tokens);
      texts.push_back(quantized.decode(quantized.encode(taken_back(each.feed))));
      stage.advance();
    }
    if (runtime.runs_here) check.quantized_ms = ms_for_a_sample(quantized, data.to_check);
    std::error_code absent;
    if (!options.tokenizer.empty() || std::filesystem::exists(quantized.config().folder / "tokenizer.json", absent))
      tokenizer = tokenizer_for(options, quantized.config());
  }
  platform::trim_heap();
  if (runtime.runs_here) {
    const auto load = [&](const ModelFile& file) { return backend_for(runtime).load(file.graph, session); };
    check.float_ms = ms_for_a_sample(EncoderDecoder(floats, load, monitor), data.to_check);
    for (const ModelFile& file : floats.models) release_weights(file.graph);
  }
  std::vector<std::vector<std::string>> words;
  try {
    if (!tokenizer.empty()) words = words_of(texts, tokenizer, monitor);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    monitor.note(text("errors are counted in tokens, not words: {}", error.what()));
  }
  check.unit = words.empty() ? "token" : "word";
  if (words.empty()) words = spelt_as_numbers(texts);
  for (std::size_t i = 0; i < count; ++i) {
    check.length += words[2 * i].size();
    check.errors += edit_distance(words[2 * i], words[(2 * i) + 1]);
  }
  constexpr std::size_t kWordsForEachError = 10;
  if (check.errors * kWordsForEachError <= check.length || check.errors <= 1) return check;
  // Sound or a picture brings a decoder back after a slip. Freely written text has nothing to come back to.
  if (floats.encoder->graph.value(floats.encoder->graph.inputs().front()).type == DataType::int64) {
    monitor.note(
        "written texts part ways at their first different token, so judge by the decoder's top-token agreement");
  } else {
    monitor.warn(
        text("POOR RESULT: {} differ from the float models' {}. See which file loses most, and give it more bits",
             counted(check.errors, check.unit), check.length));
  }
  return check;
}

}  // namespace octile
