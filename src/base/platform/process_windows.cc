#ifdef _WIN32

#include <array>
#include <chrono>
#include <memory>
#include <system_error>

#include "base/fail.h"
#include "base/platform/process.h"
#include "base/platform/windows_handles.h"
#include "base/text.h"

namespace octile::platform {
namespace {

using End = ProcessResult::End;

constexpr DWORD kPollMilliseconds = 10;
constexpr DWORD kFirstCrashCode = 0xC0000000;

std::string last_error() { return std::system_category().message(static_cast<int>(::GetLastError())); }

/// Quotes each word so that the C runtime splits the line back into the same words.
std::wstring command_line(const std::vector<std::string>& arguments) {
  std::wstring line;
  for (const std::string& argument : arguments) {
    line += line.empty() ? L"\"" : L" \"";
    std::size_t backslashes = 0;
    for (const wchar_t letter : path_from_utf8(argument).wstring()) {
      if (letter == L'"') line.append(backslashes + 1, L'\\');
      backslashes = letter == L'\\' ? backslashes + 1 : 0;
      line += letter;
    }
    line.append(backslashes, L'\\');
    line += L'"';
  }
  return line;
}

/// Windows ends every process of such a job when its last handle closes, as it does when this process dies.
Handle make_job() {
  Handle job(::CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  if (!job || !::SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits)) {
    fail_limit("cannot start a child process: {}", last_error());
  }
  return job;
}

/// Null, with the reason in `error`, if it does not start.
Handle start(const std::vector<std::string>& arguments, HANDLE job, HANDLE output, std::string& error) {
  SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
  const Handle input(
      ::CreateFileW(L"NUL", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, &inherited, OPEN_EXISTING, 0, nullptr));
  STARTUPINFOW startup{};
  startup.cb = sizeof startup;
  startup.dwFlags = STARTF_USESTDHANDLES;
  startup.hStdInput = input.get();
  startup.hStdOutput = startup.hStdError = output;
  std::wstring line = command_line(arguments);
  PROCESS_INFORMATION child{};
  if (!::CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, CREATE_SUSPENDED | CREATE_NO_WINDOW, nullptr,
                        nullptr, &startup, &child)) {
    error = last_error();
    return nullptr;
  }
  Handle process(child.hProcess);
  const Handle thread(child.hThread);
  if (!::AssignProcessToJobObject(job, process.get())) {
    error = last_error();
    ::TerminateProcess(process.get(), 1);
    return nullptr;
  }
  ::ResumeThread(thread.get());
  return process;
}

/// Reads what is waiting, and returns whether there was anything.
bool read_some(HANDLE stream, std::string& output) {
  DWORD waiting = 0;
  if (!::PeekNamedPipe(stream, nullptr, 0, nullptr, &waiting, nullptr) || waiting == 0) return false;
  std::string buffer(waiting, '\0');
  DWORD count = 0;
  if (!::ReadFile(stream, buffer.data(), waiting, &count, nullptr)) return false;
  output.append(buffer, 0, count);
  if (output.size() > kKeptOutputBytes) output.erase(0, output.size() - kKeptOutputBytes);
  return true;
}

}  // namespace

ProcessResult run_process(const Command& command) {
  if (command.arguments.empty()) fail_internal("a command needs a program");
  SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
  std::array<HANDLE, 2> ends{};
  if (!::CreatePipe(&ends[0], &ends[1], &inherited, 1 << 16)) {
    fail_limit("cannot start a child process: {}", last_error());
  }
  const Handle reader(ends[0]), writer(ends[1]), job = make_job();
  ::SetHandleInformation(reader.get(), HANDLE_FLAG_INHERIT, 0);

  ProcessResult result{.end = End::not_started};
  const Handle process = start(command.arguments, job.get(), writer.get(), result.output);
  if (!process) return result;

  result.end = End::timed_out;
  const auto began = std::chrono::steady_clock::now();
  while (std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() < command.seconds) {
    const DWORD wait = read_some(reader.get(), result.output) ? 0 : kPollMilliseconds;
    if (command.stop.stop_requested()) {
      result.end = End::stopped;
      break;
    }
    if (::WaitForSingleObject(process.get(), wait) == WAIT_OBJECT_0) {
      DWORD code = 0;
      ::GetExitCodeProcess(process.get(), &code);
      result.end = code >= kFirstCrashCode ? End::crashed : End::exited;
      result.code = static_cast<int>(code);
      break;
    }
  }
  ::TerminateJobObject(job.get(), 1);
  ::WaitForSingleObject(process.get(), 5000);  // so that its files can be removed
  read_some(reader.get(), result.output);
  return result;
}

}  // namespace octile::platform

#endif
