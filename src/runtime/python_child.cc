#include "runtime/python_child.h"

#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "base/files.h"
#include "base/platform/system.h"
#include "base/resources.h"
#include "base/text.h"

namespace octile {

using End = platform::ProcessResult::End;

std::filesystem::path default_python() {
  const std::string named = platform::environment("OCTILE_PYTHON");
  if (!named.empty()) return path_from_utf8(named);
  return std::filesystem::path::preferred_separator == '/' ? "python3" : "python";
}

platform::ProcessResult run_python(const PythonCall& call) {
  // A script's folder comes first on Python's path, so it gets an empty one: the user's files must not shadow modules.
  const TemporaryFolder folder;
  const std::filesystem::path script = folder.path() / "octile_child.py";
  write_file(script, resources().at(call.script));
  for (const auto& [name, content] : resources()) {
    if (!call.modules.empty() && name.starts_with(call.modules))
      write_file(folder.path() / name.substr(call.modules.size()), content);
  }

  platform::Command command{.arguments = {utf8(call.interpreter), "-u", "-X", "utf8", utf8(script)},
                            .seconds = call.seconds,
                            .stop = call.stop};
  command.arguments.insert(command.arguments.end(), call.arguments.begin(), call.arguments.end());
  platform::ProcessResult result = platform::run_process(command);
  if (result.end == End::stopped) throw Error(ErrorKind::interrupted, "interrupted");
  return result;
}

std::string last_words(const platform::ProcessResult& result, std::size_t lines) {
  constexpr std::size_t kLongestLine = 400;
  std::vector<std::string> kept;
  std::istringstream stream(result.output);
  for (std::string line; std::getline(stream, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (!line.empty()) kept.push_back(line.substr(0, kLongestLine));
  }
  kept.erase(kept.begin(), kept.end() - static_cast<std::ptrdiff_t>(std::min(lines, kept.size())));
  if (result.end == End::crashed) kept.push_back(text("(the process was ended by signal {})", result.code));
  if (result.end == End::timed_out) kept.emplace_back("(the process ran out of time)");
  if (kept.empty()) kept.push_back(text("(the process exited with code {} and said nothing)", result.code));
  return joined(kept, "\n  ");
}

}  // namespace octile
