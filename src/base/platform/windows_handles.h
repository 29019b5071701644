#pragma once

// What the Windows files of this folder share.

#ifdef _WIN32

#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <filesystem>
#include <memory>
#include <string>

#include "base/platform/file_system.h"

namespace octile::platform {

struct CloseHandleOf {
  void operator()(HANDLE handle) const { ::CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, CloseHandleOf>;

inline Handle owned(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

/// The spelling of a path that is not held to 260 characters.
inline std::wstring unlimited(const std::filesystem::path& path) {
  const std::wstring full = full_path(path).native();
  if (full.size() < MAX_PATH || path.native().starts_with(LR"(\\?\)")) return path.native();
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

inline Handle open_existing(const std::filesystem::path& path, DWORD access,
                            DWORD shared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE) {
  // Backup semantics lets a folder open too, so that it gets its own message instead of "access denied".
  return owned(::CreateFileW(unlimited(path).c_str(), access, shared, nullptr, OPEN_EXISTING,
                             FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

}  // namespace octile::platform

#endif
