#include "base/json.h"

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/text_file.h"

namespace octile {

void fail_json(const std::exception& error) {
  constexpr std::size_t kLongestMessage = 300;
  std::string_view message = error.what();
  message.remove_prefix(message.find("] ") + 2);
  const auto says = [&](std::string_view words) { return message.find(words) != std::string_view::npos; };
  if (says("empty input")) fail_input("it is empty");
  std::string_view remedy;
  if (says("backslash")) {
    remedy = ". Write each backslash twice, or use / in paths";
  } else if (says("ill-formed UTF-8")) {
    message = message.substr(0, message.find("; last read"));
    remedy = ". Save the file as UTF-8";
  } else if (says("unexpected '}'") || says("unexpected ']'")) {
    remedy = ". JSON allows no comma after the last item";
  }
  fail_input("not valid JSON: {}{}", message.substr(0, kLongestMessage), remedy);
}

nlohmann::json parse_json(std::string_view bytes) {
  using Event = nlohmann::json::parse_event_t;
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Event event, const nlohmann::json& parsed) {
    if (depth > static_cast<int>(kDeepestJson)) fail_input("values are nested more than {} deep", kDeepestJson);
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event == Event::key && !keys.back().insert(parsed).second) {
      fail_input("{} is given twice; keep one", parsed.dump());
    }
    return true;
  };
  try {
    return nlohmann::json::parse(decode_text(bytes, "it", InvalidText::keep), watch, true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    fail_json(error);
  }
}

}  // namespace octile
