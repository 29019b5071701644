#ifdef _WIN32

#include <vector>

#include "base/platform/file_system.h"
#include "base/platform/system.h"
#include "base/platform/windows_handles.h"

namespace octile::platform {
namespace {

std::uint64_t joined_halves(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }

PathLock as_lock(Handle handle) {
  if (!handle) return nullptr;
  return std::make_shared<const Handle>(std::move(handle));
}

}  // namespace

std::optional<FileStamp> stamp_of(const std::filesystem::path& path) noexcept {
  const Handle file = open_existing(path, FILE_READ_ATTRIBUTES);
  BY_HANDLE_FILE_INFORMATION status{};
  if (!file || !::GetFileInformationByHandle(file.get(), &status)) return std::nullopt;
  const auto written = static_cast<std::int64_t>(
      joined_halves(status.ftLastWriteTime.dwHighDateTime, status.ftLastWriteTime.dwLowDateTime));
  FILE_BASIC_INFO times{};
  ::GetFileInformationByHandleEx(file.get(), FileBasicInfo, &times, sizeof times);
  return FileStamp{
      .identity = {status.dwVolumeSerialNumber, joined_halves(status.nFileIndexHigh, status.nFileIndexLow)},
      .size = joined_halves(status.nFileSizeHigh, status.nFileSizeLow),
      .written = written,
      .changed = times.ChangeTime.QuadPart,
      .permissions = status.dwFileAttributes,
      .links = status.nNumberOfLinks};
}

std::filesystem::path full_path(const std::filesystem::path& path) {
  std::wstring name(::GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  const DWORD length = ::GetFullPathNameW(path.c_str(), static_cast<DWORD>(name.size()), name.data(), nullptr);
  return length > 0 && length < name.size() ? std::filesystem::path(name.substr(0, length)) : path;
}

std::filesystem::path real_path(const std::filesystem::path& path, std::error_code& failure) {
  const Handle file = open_existing(path, FILE_READ_ATTRIBUTES);
  if (!file) {
    failure.assign(static_cast<int>(::GetLastError()), std::system_category());
    return {};
  }
  failure.clear();
  std::wstring name(::GetFinalPathNameByHandleW(file.get(), nullptr, 0, 0), L'\0');
  const DWORD length = ::GetFinalPathNameByHandleW(file.get(), name.data(), static_cast<DWORD>(name.size()), 0);
  // Some drives, such as RAM disks, do not tell.
  if (length == 0 || length >= name.size()) return full_path(path);
  name.resize(length);
  if (name.starts_with(LR"(\\?\UNC\)")) return unlimited(name.replace(0, 7, L"\\"));
  return unlimited(name.substr(4));
}

void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to) noexcept {
  const std::wstring source = unlimited(from);
  DWORD size = 0;
  ::GetFileSecurityW(source.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<char> descriptor(size);
  if (size > 0 && ::GetFileSecurityW(source.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), size, &size)) {
    ::SetFileSecurityW(unlimited(to).c_str(), DACL_SECURITY_INFORMATION, descriptor.data());
  }
}

// An open handle is the lock: nobody can open the path without sharing it while one exists.
PathLock lock_as_used(const std::filesystem::path& path) { return as_lock(open_existing(path, GENERIC_READ)); }

// Asking to delete it keeps this to what the user may remove.
PathLock lock_if_unused(const std::filesystem::path& path) {
  if (!open_existing(path, GENERIC_READ | DELETE, 0)) return nullptr;
  // The folder's removal opens it again, so the handle above cannot stay open.
  return std::make_shared<const Handle>();
}

std::string host_name() { return environment("COMPUTERNAME"); }

// Windows refuses to shorten a file that is mapped, so no page can be lost.
void survive_lost_pages(bool (* /*is_ours*/)(const void*)) {}

}  // namespace octile::platform

#endif
