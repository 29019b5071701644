#pragma once

// Feeds from files of text.

#include <filesystem>
#include <string>
#include <vector>

#include "feed/context.h"
#include "feed/model_config.h"

namespace octile {

/// The files of text that a data path stands for. Empty if it is or lists something else.
std::vector<std::filesystem::path> text_files(const std::filesystem::path& data, Monitor& monitor);

/// Prompts, spread evenly over the files. Throws if the tokenizer does not fit the model.
std::vector<Sample> prompts_from_text(const std::filesystem::path& data,
                                      const std::vector<std::filesystem::path>& files, const FeedContext& context);

/// --tokenizer, or else the folder of the model's configs. Empty if there is neither.
std::string tokenizer_for(const Options& options, const ModelConfig& config);

/// The words of each text, in lower case and without punctuation or special tokens.
std::vector<std::vector<std::string>> words_of(const std::vector<Tokens>& texts, const std::string& tokenizer,
                                               Monitor& monitor);

}  // namespace octile
