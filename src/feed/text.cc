#include "feed/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "base/text_file.h"
#include "data/content.h"
#include "data/listing.h"
#include "data/source.h"
#include "data/tokens/decoder.h"
#include "feed/child.h"
#include "feed/stored_feeds.h"
#include "graph/convert.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 7> kTextEndings = {".txt", ".md", ".jsonl", ".ndjson", ".json", ".csv", ".tsv"};
constexpr std::int64_t kUsualTokens = 256;
constexpr std::size_t kUsualPrompts = 64;

/// Whether most of the file's first lines name arrays.
bool lists_arrays(const fs::path& file) {
  constexpr std::size_t kStudiedBytes = 8192;
  const std::string start = start_of_text(file, kStudiedBytes);
  std::ptrdiff_t names = 0;
  for (std::size_t dot = start.find('.'); dot != std::string::npos; dot = start.find('.', dot + 1)) {
    const Content content = content_by_ending(start.substr(dot, start.find_first_of(" \t\r\n\"',;|]", dot) - dot));
    names += content == Content::array || content == Content::raw_tensor || content == Content::onnx_tensor ? 1 : 0;
  }
  // A name has few spaces, and a sentence many.
  return 8 * names > std::ranges::count(start, ' ') / 4 + std::ranges::count(start, '\n');
}

std::int64_t tokens_in_sample(const TokenInputs& inputs, const ModelConfig& config, const Options& options) {
  const std::optional<std::int64_t> fixed = inputs.fixed_length();
  if (fixed && options.sample_length.value_or(*fixed) != *fixed)
    fail_input("'{}' takes exactly {} tokens. Leave --sample-length out", inputs.name(), *fixed);
  if (!fixed && config.positions && options.sample_length > config.positions)
    fail_input("--sample-length is over the {} positions that the model has. Lower it", *config.positions);
  return fixed.value_or(
      options.sample_length.value_or(std::min(kUsualTokens, config.positions.value_or(kUsualTokens))));
}

/// A model that gives a few scores for a whole input, as a reranker does, takes two texts as one sample.
bool scores_whole_inputs(const Graph& model) {
  constexpr std::int64_t kMostClasses = 16;
  return std::ranges::any_of(model.outputs(), [&](ValueId id) {
    const Value& output = model.value(id);
    return output.rank() == 1 || (output.rank() == 2 && output.shape->back().size <= kMostClasses);
  });
}

void require_same_vocabulary(std::int64_t known, const TokenInputs& inputs, const std::string& tokenizer,
                             const Graph& model) {
  // Tables are padded to a round size, and some tokenizers have a few added tokens that their model lacks.
  constexpr double kLeastShare = 0.9;
  constexpr std::int64_t kMostAdded = 8;
  const std::int64_t rows = inputs.vocabulary().value_or(known);
  if (static_cast<double>(known) >= kLeastShare * static_cast<double>(rows) && known <= rows + kMostAdded) return;
  fail_input(
      "the tokenizer '{}' does not fit '{}': it has {} tokens, and the model {}. Name the model's own with --tokenizer",
      tokenizer, model.facts.label, known, rows);
}

/// Another tokenizer of about the same size shows only in how well the model predicts the text.
void require_predictable(const Tokens& sample, const TokenInputs& inputs, const FeedContext& context) {
  constexpr std::uint64_t kMostLoadedBytes = 1'000'000'000;
  constexpr std::size_t kTokens = 128, kLeastTokens = 32;
  constexpr std::int64_t kLeastVocabulary = 16'000;
  const Graph& model = context.model;
  if (model.facts.stored_bytes > kMostLoadedBytes || sample.ids.size() < kLeastTokens ||
      inputs.vocabulary() < kLeastVocabulary)
    return;
  const std::vector ids(sample.ids.begin(),
                        sample.ids.begin() + std::min<std::ptrdiff_t>(kTokens, std::ssize(sample.ids)));
  Sample feed = inputs.prompt({{ids}});
  ModelInputs(model, context.options).add_constants(feed);
  if (context.admit) context.admit(feed);
  const Tensor logits = Session(model, context.session).run(feed).front();
  const auto width = static_cast<std::size_t>(logits.shape().back());
  if (logits.shape().size() != 3 || logits.shape()[1] < std::ssize(ids) ||
      width < static_cast<std::size_t>(inputs.vocabulary().value_or(0)))
    return;
  const std::vector<float> scores = to_floats(logits);
  // A masked model scores the token that is there, and a decoder the next.
  double at_this = 0, at_next = 0;
  for (std::size_t at = 0; at + 1 < ids.size(); ++at) {
    const std::span<const float> row = std::span(scores).subspan(at * width, width);
    const float top = std::ranges::max(row);
    double sum = 0;
    for (const float score : row) sum += std::exp(score - top);
    at_this += std::log(sum) + top - row[ids[at]];
    at_next += std::log(sum) + top - row[ids[at + 1]];
  }
  if (const double perplexity = std::exp(std::min(at_this, at_next) / static_cast<double>(ids.size() - 1));
      perplexity > static_cast<double>(width) / 32) {
    fail_input(
        "the tokenizer '{}' does not fit '{}': the model's perplexity on the text is {:.0f}. Name the model's own",
        context.options.tokenizer, model.facts.label, perplexity);
  }
}

}  // namespace

std::vector<fs::path> text_files(const fs::path& data, Monitor& monitor) {
  std::error_code absent;
  if (fs::is_directory(data, absent)) return files_ending_in(data, kTextEndings, monitor);
  const bool is_text = fs::is_regular_file(data, absent) && content_of(data) == Content::other && !lists_arrays(data);
  return is_text ? std::vector{data} : std::vector<fs::path>();
}

std::string tokenizer_for(const Options& options, const ModelConfig& config) {
  return options.tokenizer.empty() ? utf8(config.folder) : options.tokenizer;
}

std::vector<Sample> prompts_from_text(const fs::path& data, const std::vector<fs::path>& files,
                                      const FeedContext& context) {
  const Options& options = context.options;
  const ModelConfig config = config_beside(context.path, context.monitor);
  const ModelInputs all(context.model, options);
  const TokenInputs inputs(context.model, constant_inputs_of(all), config.cache);
  const std::string tokenizer = tokenizer_for(options, config);
  if (tokenizer.empty())
    fail_input("text needs a tokenizer, and the model is not in a folder. Name one with --tokenizer");
  const bool decoder = predicts_tokens(context.model), pairs = !decoder && scores_whole_inputs(context.model);
  const std::size_t usual = !decoder                             ? kDefaultSamples
                            : options.effort == Effort::thorough ? 4 * kUsualPrompts
                                                                 : kUsualPrompts;

  const Stage stage(context.monitor, "Reading text");
  const TemporaryFolder folder;
  nlohmann::json request = {{"name", utf8(data)},
                            {"tokenizer", tokenizer},
                            {"columns", options.text_columns},
                            {"length", tokens_in_sample(inputs, config, options)},
                            {"count", options.samples.value_or(usual)},
                            {"decoder", decoder},
                            {"pairs", pairs}};
  std::uint64_t bytes = 0;
  for (const fs::path& file : files) {
    context.monitor.files()->add_input("part of the data", file);
    std::error_code shown_by_reading;
    if (bytes += fs::file_size(file, shown_by_reading); bytes > kMostTextBytes && !shown_by_reading)
      fail_input("'{}' holds over {} of text, which is the limit. Give a part of it", utf8(data),
                 size_text(kMostTextBytes));
  }
  for (const fs::path& file : files) {
    context.monitor.check();
    const fs::path decoded = folder.path() / std::to_string(request["files"].size());
    const std::string content = read_text(file);
    if (content.starts_with("version https://git-lfs"))
      fail_input("'{}' is only Git LFS's placeholder. Run 'git lfs pull'", utf8(file));
    if (!(std::ofstream(decoded, std::ios::binary) << content << std::flush))
      fail_limit("cannot write '{}'. Free some space there, or set TMPDIR to a larger disk", utf8(decoded));
    request["files"].push_back({{"name", utf8(file)}, {"path", utf8(decoded)}});
  }
  const nlohmann::json answer = ask_python("text_tokens", request, folder.path(), context.monitor);
  require_same_vocabulary(answer.at("vocabulary"), inputs, tokenizer, context.model);
  std::vector<Sample> prompts;
  for (const nlohmann::json& sample : answer.at("samples")) {
    const Tokens tokens{sample.at("ids"), sample.at("types")};
    // A file often starts with a title or a table of contents, which is not like its text.
    if (prompts.size() == answer.at("samples").size() / 2 && decoder && !options.tokenizer.empty())
      require_predictable(tokens, inputs, context);
    all.add_constants(prompts.emplace_back(inputs.prompt({tokens})));
  }
  const Value& score = context.model.value(context.model.outputs().front());
  if (pairs && answer.at("pairs") == false && score.shape && score.shape->back().size == 1)
    context.monitor.note("the model gives one score for an input. If it is a reranker, give it pairs of texts");
  return prompts;
}

std::vector<std::vector<std::string>> words_of(const std::vector<Tokens>& texts, const std::string& tokenizer,
                                               Monitor& monitor) {
  const TemporaryFolder folder;
  nlohmann::json request = {{"tokenizer", tokenizer}, {"texts", nlohmann::json::array()}};
  for (const Tokens& each : texts) request["texts"].push_back(each.ids);
  return ask_python("token_words", request, folder.path(), monitor).at("words");
}

}  // namespace octile
