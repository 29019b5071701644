#include "data/list_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "base/text.h"
#include "base/text_file.h"
#include "data/content.h"

namespace octile {
namespace {

constexpr std::size_t kMostNameBytes = 4096;
constexpr std::size_t kMostNamesTried = 64;
constexpr std::string_view kSeparators = "\t,;|";
constexpr std::string_view kBetweenNames = "\t,;| []()";
constexpr std::size_t kMostLeadingMisses = 1000;
constexpr std::size_t kMostBytesShown = 200;
constexpr std::size_t kNowhere = std::string_view::npos;

std::string_view trimmed(std::string_view word) {
  // Lists that were joined hold byte order marks, and DOS ends a file with 0x1a.
  constexpr std::string_view kBlanks[] = {"\xef\xbb\xbf", " ", "\t", "\x1a", "\xc2\xa0"};
  for (std::size_t before = 0; before != word.size();) {
    before = word.size();
    for (const std::string_view blank : kBlanks) {
      if (word.starts_with(blank)) word.remove_prefix(blank.size());
      if (word.ends_with(blank)) word.remove_suffix(blank.size());
    }
  }
  return word;
}

bool is_ascii(std::string_view word) {
  return std::ranges::all_of(word, [](unsigned char byte) { return byte < 0x80; });
}

bool is_quote(char letter) { return letter == '"' || letter == '\''; }

std::string_view unquoted(std::string_view word) {
  word = trimmed(word);
  const bool quoted = word.size() >= 2 && word.front() == word.back() && is_quote(word.front());
  return quoted ? trimmed(word.substr(1, word.size() - 2)) : word;
}

/// What the name on a line may be, likeliest first: from the start of a column to the line's end or to a separator.
std::vector<std::string_view> possible_names(std::string_view line) {
  std::vector<std::string_view> names;
  while (names.size() < kMostNamesTried) {
    names.push_back(line);
    for (std::size_t at = 1; at < line.size() && names.size() < kMostNamesTried; ++at) {
      const bool ends_word = line[at] == ' ' && line[at - 1] != ' ';
      if (ends_word || kSeparators.find(line[at]) != kNowhere) names.push_back(line.substr(0, at));
    }
    const std::size_t separator = line.find_first_of(kSeparators);
    if (separator == kNowhere) break;
    line.remove_prefix(separator + 1);
  }
  return names;
}

/// The line, cut after each ending of a sample's name. What follows the last is left out.
std::vector<std::string_view> sample_mentions(std::string_view line) {
  constexpr std::size_t kLongestEnding = 6;
  std::vector<std::string_view> mentions;
  std::size_t start = 0;
  for (std::size_t dot = line.find('.'); dot != kNowhere; dot = line.find('.', dot + 1)) {
    const std::string_view near = line.substr(dot, kLongestEnding);
    const std::string_view ending =
        near.substr(0, std::min(near.find_first_of(kBetweenNames), near.find_first_of("\"'")));
    if (content_by_ending(ending) == Content::other) continue;
    std::size_t end = dot + ending.size();
    if (end < line.size() && is_quote(line[end])) ++end;
    start = mentions.empty() && !line.starts_with("['") && !line.starts_with("[\"")
                ? 0
                : line.find_first_not_of(kBetweenNames, start);
    mentions.push_back(line.substr(start, end - start));
    start = end;
  }
  return mentions;
}

void append_strings(const nlohmann::json& value, std::string& line) {
  if (value.is_string()) line += value.get<std::string>() + '\t';
  if (!value.is_structured()) return;
  for (const nlohmann::json& item : value) append_strings(item, line);
}

/// A line for each item of a list, and for each key of an object, with the item's strings as its columns.
std::string lines_of_json(const nlohmann::json& json) {
  std::string lines;
  for (const auto& item : json.items()) {
    const bool names_sample = !sample_mentions(item.key()).empty();
    if (json.is_object() && !names_sample && item.value().is_array()) {
      lines += lines_of_json(item.value());
      continue;
    }
    if (names_sample) lines += item.key() + '\t';
    append_strings(item.value(), lines);
    lines += '\n';
  }
  return lines;
}

class ListParser {
 public:
  ListParser(std::string_view bytes, const std::string& label, const FileFinder& find)
      : bytes_(bytes), label_(label), find_(find) {}

  SampleList parse() && {
    std::string content = decode_text(bytes_, label_ + " is no array file or image, and", InvalidText::keep);
    const std::size_t first = content.find_first_not_of(" \t\r\n");
    if (first != kNowhere && (content[first] == '[' || content[first] == '{') && nlohmann::json::accept(content)) {
      content = lines_of_json(parse_json(content));
    }
    for (std::size_t start = 0; start < content.size();) {
      const std::size_t end = std::min(content.find_first_of("\r\n", start), content.size());
      add_line(trimmed(std::string_view(content).substr(start, end - start)));
      start = end + 1;
      if (list_.lines.empty() && list_.missing.size() + list_.others.size() >= kMostLeadingMisses) break;
    }
    if (!list_.lines.empty()) return std::move(list_);
    const std::vector<std::string>& unfound = list_.missing.empty() ? list_.others : list_.missing;
    if (unfound.empty()) fail_input("{} lists no samples. Put one file name on each line", label_);
    fail_input(
        "{} was read as a list of samples, but its lines name no files; the first is '{}'. Names are relative "
        "to the list's own folder, or to the working folder{}",
        label_, unfound.front(), accent_advice(list_.missing));
  }

 private:
  std::optional<std::filesystem::path> file_called(std::string_view word) const {
    std::string name(unquoted(word));
    if (name.empty() || name.size() > kMostNameBytes) return std::nullopt;
    if (auto path = find_(name); path || name.find('\\') == kNowhere) return path;
    std::ranges::replace(name, '\\', '/');
    return find_(name);
  }

  /// The file that the words name, and the number of samples' endings in its name.
  std::pair<std::optional<std::filesystem::path>, std::size_t> file_among(std::string_view words) const {
    for (const std::string_view name : possible_names(words.substr(0, 2 * kMostNameBytes))) {
      if (auto path = file_called(name)) return {std::move(path), sample_mentions(name).size()};
    }
    return {};
  }

  ListedFile mentioned_file(std::string_view mention) const {
    ListedFile file;
    if (const std::size_t mark = mention.find(":="); mark != kNowhere) {
      file.input = trimmed(mention.substr(0, mark));
      mention.remove_prefix(mark + 2);
    }
    const std::optional<std::filesystem::path> path = file_among(mention).first;
    file.exists = path.has_value();
    if (!path) require_decodable(mention);
    file.path = path ? *path : path_from_utf8(unquoted(mention));
    return file;
  }

  /// Text in another encoding is harmless until it is in the name of a sample.
  void require_decodable(std::string_view name) const {
    if (decodable_ || is_ascii(name)) return;
    decode_text(bytes_, label_);
    decodable_ = true;
  }

  /// For a line whose names have no usual ending.
  std::vector<ListedFile> files_in_columns(std::string_view line) const {
    std::vector<ListedFile> files;
    for (std::size_t start = 0; start < line.size();) {
      const std::size_t end = std::min(line.find_first_of(kSeparators, start), line.size());
      if (auto path = file_called(line.substr(start, end - start))) files.push_back({{.path = std::move(*path)}});
      start = end + 1;
    }
    return files;
  }

  void add_line(std::string_view line) {
    if (line.find_first_not_of(",;\t\" ") == kNowhere || line.starts_with('#')) return;
    const std::vector<std::string_view> mentions = sample_mentions(line);
    const auto [first, endings] = file_among(line);
    std::vector<ListedFile> files;
    if (!first || endings < mentions.size()) {
      for (const std::string_view mention : mentions) files.push_back(mentioned_file(mention));
    } else if (mentions.empty() && line.find_first_of(kSeparators) != kNowhere) {
      files = files_in_columns(line);
    }
    if (std::ranges::any_of(files, &ListedFile::exists) && (!first || endings <= 1)) {
      list_.lines.push_back(std::move(files));
    } else if (first) {
      list_.lines.push_back({{{.path = *first}}});
    } else if (!mentions.empty()) {
      list_.missing.emplace_back(line.substr(0, kMostBytesShown));
    } else if (!line.starts_with('%')) {  // Qualcomm's lists name the outputs after # or %
      list_.others.emplace_back(line.substr(0, kMostBytesShown));
    }
  }

  std::string_view bytes_;
  const std::string& label_;
  const FileFinder& find_;
  SampleList list_;
  mutable bool decodable_ = false;
};

}  // namespace

std::string_view accent_advice(std::span<const std::string> missing) {
  if (std::ranges::all_of(missing, is_ascii)) return "";
  return ". Accented letters have two Unicode forms (NFC, and NFD from macOS), and the list must use the files' own";
}

SampleList parse_sample_list(std::string_view bytes, const std::string& label, const FileFinder& find) {
  return ListParser(bytes, label, find).parse();
}

}  // namespace octile
