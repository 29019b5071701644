#include "feed/model_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/text.h"
#include "base/text_file.h"

namespace octile {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

fs::path folder_of_configs(const fs::path& model) {
  const fs::path own = fs::absolute(model).lexically_normal().parent_path();
  std::error_code absent;
  const auto is_here = [&](const char* name) { return fs::exists(own / name, absent); };
  const bool has_own = std::ranges::any_of(std::array{"config.json", "genai_config.json", "tokenizer.json"}, is_here);
  return has_own || own.filename() != "onnx" ? own : own.parent_path();
}

/// The settings of several files, of which the earlier decide.
class Settings {
 public:
  void add(const fs::path& file, Monitor& monitor) {
    std::error_code absent;
    if (!fs::is_regular_file(file, absent)) return;
    monitor.files()->add_input("the model's config", file);
    const json all = json::parse(read_text(file), nullptr, false);
    if (!all.is_object()) return monitor.warn(text("'{}' is not valid JSON, so it was not used", utf8(file)));
    for (const char* place : {"", "/model", "/model/decoder", "/text_config", "/decoder"}) {
      if (const json::json_pointer pointer(place); all.contains(pointer) && all[pointer].is_object())
        sections_.push_back(all[pointer]);
    }
  }

  json find(const char* key) const {
    const auto has_it = [&](const json& section) { return section.contains(key) && !section[key].is_null(); };
    const auto found = std::ranges::find_if(sections_, has_it);
    return found != sections_.end() ? (*found)[key] : json();
  }

  /// One number or a list of them.
  std::vector<std::int64_t> numbers(const char* key) const {
    std::vector<std::int64_t> all;
    for (const json& item : find(key)) {
      if (item.is_number_unsigned()) all.push_back(item);
    }
    return all;
  }

  /// Under the first of the keys that has one.
  std::optional<std::int64_t> number(std::initializer_list<const char*> keys) const {
    for (const char* key : keys) {
      if (const std::vector<std::int64_t> all = numbers(key); !all.empty()) return all.front();
    }
    return std::nullopt;
  }

 private:
  std::vector<json> sections_;
};

GenerationRules rules_in(const Settings& settings) {
  GenerationRules rules{.start = settings.number({"decoder_start_token_id"}),
                        .beginning = settings.number({"bos_token_id"}),
                        .ends = settings.numbers("eos_token_id"),
                        .suppressed = settings.numbers("suppress_tokens"),
                        .suppressed_first = settings.numbers("begin_suppress_tokens")};
  // Whisper leaves its language open in this list, for the model to choose.
  for (const json& pair : settings.find("forced_decoder_ids")) {
    if (pair.is_array() && pair.size() == 2 && pair[0].is_number_unsigned() && pair[1].is_number_unsigned())
      rules.forced[pair[0]] = pair[1];
  }
  if (const auto first = settings.number({"forced_bos_token_id"})) rules.forced[1] = *first;
  const std::optional<std::int64_t> untimed = settings.number({"no_timestamps_token_id"});
  if (untimed && (rules.forced.empty() || rules.forced.rbegin()->second != *untimed))
    rules.forced[rules.forced.empty() ? 1 : rules.forced.rbegin()->first + 1] = *untimed;
  return rules;
}

}  // namespace

ModelConfig config_beside(const fs::path& model, Monitor& monitor) {
  if (model.empty()) return {};
  ModelConfig config{.folder = folder_of_configs(model)};
  Settings settings;
  for (const char* name : {"generation_config.json", "genai_config.json", "config.json"})
    settings.add(config.folder / name, monitor);
  const auto heads = settings.number({"decoder_attention_heads", "num_attention_heads", "n_head", "num_heads"});
  const std::int64_t width = settings.number({"hidden_size", "n_embd", "d_model"}).value_or(0);
  config.cache = {settings.number({"num_key_value_heads"}).value_or(heads.value_or(0)),
                  settings.number({"head_size", "head_dim", "d_kv"}).value_or(heads > 0 ? width / *heads : 0)};
  config.positions =
      settings.number({"max_target_positions", "max_position_embeddings", "n_positions", "context_length"});
  config.generation = rules_in(settings);
  return config;
}

}  // namespace octile
