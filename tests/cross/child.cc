// The other process of windows_test.cc. Its first argument says what it does.

#include <windows.h>

#include <atomic>
#include <cstdio>

#include "cli/console.h"

namespace console = octile::cli::console;

namespace {

/// It has a console of its own, so the event reaches no other process.
int interrupt_self() {
  static std::atomic<bool> heard = false;
  console::on_interrupt([] { heard = true; });
  ::SetConsoleCtrlHandler(nullptr, FALSE);  // whoever started the tests may have had Ctrl-C ignored
  if (!::GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0)) return 1;
  for (int tries = 0; tries < 3000 && !heard; ++tries) ::Sleep(10);
  return heard ? 130 : 2;
}

}  // namespace

int main(int argc, char** argv) {
  console::prepare();
  const std::vector<std::string> words = console::arguments(argc, argv);
  if (words.at(0) == "interrupt") return interrupt_self();
  if (words[0] == "sleep") ::Sleep(60'000);
  if (words[0] == "width") return console::terminal_width(console::Stream::out);
  for (const std::string& word : words) std::printf("[%s]", word.c_str());
  return 0;
}
