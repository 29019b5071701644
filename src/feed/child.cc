#include "feed/child.h"

#include <limits>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "runtime/python_child.h"

namespace octile {

nlohmann::json ask_python(std::string_view script, const nlohmann::json& request, const std::filesystem::path& folder,
                          Monitor& monitor) {
  constexpr std::string_view kScripts = "feed/python/";
  write_file(folder / "request.json", request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  const std::string resource = text("{}{}.py", kScripts, script);
  const platform::ProcessResult result = run_python({.interpreter = default_python(),
                                                     .script = resource,
                                                     .arguments = {utf8(folder)},
                                                     .seconds = std::numeric_limits<double>::infinity(),
                                                     .stop = monitor.stop_token(),
                                                     .modules = kScripts});
  if (result.end == platform::ProcessResult::End::not_started) {
    fail_input("text and sound are read in Python, and '{}' does not start. Set OCTILE_PYTHON to an interpreter",
               utf8(default_python()));
  }
  if (!result.succeeded()) fail_internal("reading text or sound in Python failed:\n  {}", last_words(result));
  nlohmann::json answer = nlohmann::json::parse(MappedFile(folder / "answer.json").text());
  for (const auto& warning : answer.at("warnings")) monitor.warn(warning);
  if (answer.contains("refusal")) fail_input("{}", answer["refusal"].get<std::string>());
  for (const auto& note : answer.at("notes")) monitor.note(note);
  return answer;
}

}  // namespace octile
