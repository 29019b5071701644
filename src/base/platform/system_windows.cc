#ifdef _WIN32

#include "base/platform/windows_handles.h"
// These need windows.h first.
#include <malloc.h>
#include <psapi.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"

namespace octile::platform {
namespace {

std::string narrow(const std::wstring& wide) {
  const auto convert = [&](char* out, int size) {
    return ::WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), out, size, nullptr, nullptr);
  };
  std::string result(static_cast<std::size_t>(convert(nullptr, 0)), '\0');
  convert(result.data(), static_cast<int>(result.size()));
  return result;
}

std::string describe(DWORD cause) {
  std::array<wchar_t, 512> buffer{};
  const DWORD length = ::FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, cause, 0,
                                        buffer.data(), static_cast<DWORD>(buffer.size()), nullptr);
  std::string message = narrow({buffer.data(), length});
  message.erase(message.find_last_not_of(".\r\n ") + 1);
  return message.empty() ? text("error {}", cause) : message;
}

/// Zero, or the cause of the failure.
DWORD flush_to_disk(const std::filesystem::path& path) {
  const Handle file = open_existing(path, GENERIC_WRITE);
  return file && ::FlushFileBuffers(file.get()) ? 0 : ::GetLastError();
}

/// Zero, or the cause of the failure. Virus scanners and indexers hold new files for a moment, so it tries a few times.
DWORD move_over(const std::filesystem::path& from, const std::filesystem::path& to) {
  const std::wstring source = unlimited(from), target = unlimited(to);
  for (DWORD pause_ms = 10;; pause_ms *= 2) {
    if (::MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) return 0;
    const DWORD cause = ::GetLastError();
    if (pause_ms > 500 || (cause != ERROR_SHARING_VIOLATION && cause != ERROR_ACCESS_DENIED)) return cause;
    ::Sleep(pause_ms);
  }
}

/// Files that were replaced while they were mapped. They can be deleted only once they are not.
class ReplacedFiles {
 public:
  void add(std::wstring path) {
    const std::lock_guard lock(mutex_);
    paths_.push_back(std::move(path));
  }

  void delete_unmapped() noexcept {
    const std::lock_guard lock(mutex_);
    std::erase_if(paths_, [](const std::wstring& path) {
      return ::DeleteFileW(path.c_str()) || ::GetLastError() == ERROR_FILE_NOT_FOUND;
    });
  }

 private:
  std::mutex mutex_;
  std::vector<std::wstring> paths_;
};

ReplacedFiles& replaced_files() {
  static auto* const files = new ReplacedFiles;  // never destroyed, since Python frees results after static destruction
  return *files;
}

/// A mapped file cannot be replaced, but it can be renamed. A result maps its model, and may be saved over it.
bool swap_with_mapped(const std::filesystem::path& from, const std::filesystem::path& to) {
  const std::wstring source = unlimited(from), target = unlimited(to);
  // Until the new file is in place, the old one has a name that no clearing of litter takes.
  const std::wstring aside = unlimited(std::filesystem::path(to).concat(".replaced"));
  if (!::MoveFileW(target.c_str(), aside.c_str())) return false;
  if (!::MoveFileW(source.c_str(), target.c_str())) {
    ::MoveFileW(aside.c_str(), target.c_str());
    return false;
  }
  replaced_files().add(::MoveFileW(aside.c_str(), source.c_str()) ? source : aside);
  return true;
}

PROCESS_MEMORY_COUNTERS process_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof counters);
  return counters;
}

/// What the process's job object, which is how containers limit memory here, leaves of `room`.
std::uint64_t within_job(std::uint64_t room) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
  if (!::QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof job, nullptr)) return room;
  const std::uint64_t used = process_memory().PagefileUsage;
  const auto apply = [&](DWORD flag, std::uint64_t limit) {
    if ((job.BasicLimitInformation.LimitFlags & flag) != 0) room = std::min(room, limit - std::min(limit, used));
  };
  apply(JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit);
  apply(JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit);
  return room;
}

/// The share of the machine's cores that a job object's hard cap allows, rounded up.
int cores_within_job(int machine) {
  constexpr DWORD kCapped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  constexpr int kWholeMachine = 10000;
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION job{};
  if (!::QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &job, sizeof job, nullptr) ||
      (job.ControlFlags & kCapped) != kCapped) {
    return machine;
  }
  return (machine * static_cast<int>(job.CpuRate) + kWholeMachine - 1) / kWholeMachine;
}

}  // namespace

std::span<const std::byte> map_file(const std::filesystem::path& path) {
  const Handle file = open_existing(path, GENERIC_READ);
  if (!file) {
    const DWORD cause = ::GetLastError();
    fail_input("cannot open '{}': {}", utf8(path), describe(cause));
  }
  BY_HANDLE_FILE_INFORMATION status{};
  if (::GetFileType(file.get()) != FILE_TYPE_DISK || !::GetFileInformationByHandle(file.get(), &status) ||
      (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    fail_input("cannot read '{}': it is not a regular file", utf8(path));
  }
  const std::uint64_t size = std::uint64_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
  if (size == 0) return {};
  const Handle mapping = owned(::CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* start = mapping ? ::MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (start == nullptr) {
    const DWORD cause = ::GetLastError();
    fail_input("cannot read '{}': {}", utf8(path), describe(cause));
  }
  return {static_cast<const std::byte*>(start), static_cast<std::size_t>(size)};
}

void unmap_file(std::span<const std::byte> bytes) noexcept {
  if (!bytes.empty()) ::UnmapViewOfFile(bytes.data());
  replaced_files().delete_unmapped();
}

void release_pages(std::span<const std::byte> bytes) noexcept {
  // Unlocking pages that were never locked is the documented way to take them out of the working set.
  if (!bytes.empty()) ::VirtualUnlock(const_cast<std::byte*>(bytes.data()), bytes.size());
}

// Large pages need a privilege here.
void prefer_huge_pages(std::span<std::byte> /*bytes*/) noexcept {}

void replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  const DWORD existing = ::GetFileAttributesW(unlimited(to).c_str());
  if (existing != INVALID_FILE_ATTRIBUTES && (existing & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    fail_input("cannot write '{}': it is not a regular file. Name a file", utf8(to));
  }
  if (existing != INVALID_FILE_ATTRIBUTES && (existing & FILE_ATTRIBUTE_READONLY) != 0) {
    fail_input("cannot write '{}': it is read-only. Allow writing, or name another file", utf8(to));
  }
  DWORD cause = flush_to_disk(from);
  if (cause == 0) cause = move_over(from, to);
  if ((cause == ERROR_ACCESS_DENIED || cause == ERROR_USER_MAPPED_FILE) && swap_with_mapped(from, to)) return;
  if (cause == ERROR_DISK_FULL || cause == ERROR_HANDLE_DISK_FULL) {
    fail_limit("cannot write '{}': {}. Free some space or choose another place", utf8(to), describe(cause));
  }
  if (cause != 0) fail_input("cannot write '{}': {}. Close any program that has it open", utf8(to), describe(cause));
}

void* load_library(const std::filesystem::path& path, std::string& error) {
  // Given a folder, the library's own dependencies are looked for there. That needs a full path with backslashes.
  const bool placed = path.has_parent_path();
  const std::filesystem::path name = placed ? full_path(path) : path;
  HMODULE library = ::LoadLibraryExW(name.c_str(), nullptr, placed ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  if (library == nullptr) {
    const DWORD cause = ::GetLastError();
    error = text("{}: {}", utf8(path), describe(cause));
  }
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(library), name));
}

int usable_cores() {
  const auto machine = static_cast<int>(::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
  DWORD_PTR allowed = 0, present = 0;
  // The masks describe one group of 64 cores, so they count only when they show a restriction.
  const bool restricted = ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &present) && allowed != present;
  return std::max(1, std::min(restricted ? std::popcount(allowed) : machine, cores_within_job(machine)));
}

std::uint64_t available_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  ::GlobalMemoryStatusEx(&status);
  // Windows does not overcommit: an allocation fails at the commit limit, however much memory is free.
  return within_job(std::min({status.ullAvailPhys, status.ullAvailPageFile, status.ullAvailVirtual}));
}

std::uint64_t resident_memory() { return process_memory().WorkingSetSize; }
std::uint64_t peak_resident_memory() { return process_memory().PeakWorkingSetSize; }

void trim_heap() noexcept { ::_heapmin(); }

std::string environment(const char* name) {
  const std::wstring wide_name = path_from_utf8(name).native();
  std::wstring value(::GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  const DWORD length = ::GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size()));
  value.resize(length < value.size() ? length : 0);
  return narrow(value);
}

// Sets both the C runtime's copy and the system's.
void set_environment(const char* name, const char* value) { ::_putenv_s(name, value); }

}  // namespace octile::platform

#endif
