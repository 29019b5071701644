#ifdef _WIN32

#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
// These need windows.h first.
#include <fcntl.h>
#include <io.h>
#include <shellapi.h>

#include <cstdio>
#include <cstdlib>

#include "console.h"

namespace octile::cli::console {
namespace {

// Never destroyed: the system may call it while the process ends.
std::function<void()>* interrupt_handler = nullptr;
UINT code_page_before = 0;

BOOL WINAPI on_console_event(DWORD event) {
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) return FALSE;
  (*interrupt_handler)();
  return TRUE;
}

std::string utf8_of(const wchar_t* word) {
  const int size = WideCharToMultiByte(CP_UTF8, 0, word, -1, nullptr, 0, nullptr, nullptr);
  if (size <= 1) return "";
  std::string result(static_cast<std::size_t>(size), '\0');
  WideCharToMultiByte(CP_UTF8, 0, word, -1, result.data(), size, nullptr, nullptr);
  result.pop_back();
  return result;
}

/// The console outlives the command, and the next program expects its own code page.
void restore_code_page() {
  if (code_page_before != 0) SetConsoleOutputCP(code_page_before);
}

}  // namespace

void prepare() {
  std::setvbuf(stderr, nullptr, _IONBF, 0);  // in a pipe or a file it is buffered here, and progress would come late
  std::setvbuf(stdout, nullptr, _IOFBF, 1 << 16);  // a console would get single bytes, which split UTF-8's letters
  // In text mode, a C runtime may convert what goes to a console by its own code page.
  for (FILE* stream : {stdout, stderr}) {
    if (_isatty(_fileno(stream)) != 0) _setmode(_fileno(stream), _O_BINARY);
  }
  code_page_before = GetConsoleOutputCP();
  if (code_page_before != 0 && SetConsoleOutputCP(CP_UTF8) != 0) std::atexit(restore_code_page);
}

std::vector<std::string> arguments(int argc, char** argv) {
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  if (words == nullptr) return {argv + (argc > 0 ? 1 : 0), argv + argc};
  std::vector<std::string> result;
  for (int i = 1; i < count; ++i) result.push_back(utf8_of(words[i]));
  LocalFree(words);
  return result;
}

int terminal_width(Stream stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen;
  HANDLE handle = GetStdHandle(stream == Stream::out ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
  return GetConsoleScreenBufferInfo(handle, &screen) != 0 ? screen.srWindow.Right - screen.srWindow.Left + 1 : 0;
}

void on_interrupt(std::function<void()> handler) {
  interrupt_handler = new std::function<void()>(std::move(handler));
  SetConsoleCtrlHandler(on_console_event, TRUE);
}

void end_process(int exit_code) {
  restore_code_page();
  // _Exit would still run each library's clean-up, which may wait for a lock that a working thread holds.
  TerminateProcess(GetCurrentProcess(), static_cast<UINT>(exit_code));
  std::_Exit(exit_code);
}

}  // namespace octile::cli::console

#endif
