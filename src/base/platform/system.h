#pragma once

// Calls to the operating system. system_posix.cc and system_windows.cc each implement all of it.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace octile::platform {

/// Maps a whole file, read-only. Throws an input error that names it.
std::span<const std::byte> map_file(const std::filesystem::path& path);
void unmap_file(std::span<const std::byte> bytes) noexcept;
/// Drops a mapped file's pages from this process. They come back when read.
void release_pages(std::span<const std::byte> bytes) noexcept;
/// Asks for large pages for memory that has not been touched yet. The system may ignore that.
void prefer_huge_pages(std::span<std::byte> bytes) noexcept;

/// Flushes `from` to disk and moves it over `to` in one step. Refuses to replace anything but a regular file.
/// On Windows, a file that is mapped takes two steps, and has the name `from` until it is unmapped.
void replace_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Loads a shared library for good, with its symbols kept local. Null and `error` on failure.
void* load_library(const std::filesystem::path& path, std::string& error);
void* find_symbol(void* library, const char* name);

/// The cores that this process may use, affinity and container quota included.
int usable_cores();
/// Bytes that can be taken without swapping, container limits and `ulimit` included.
std::uint64_t available_memory();
std::uint64_t resident_memory();
std::uint64_t peak_resident_memory();
/// Hands freed heap back to the system.
void trim_heap() noexcept;

/// UTF-8, and empty if unset.
std::string environment(const char* name);
/// For this process, the libraries that it loads later, and its children.
void set_environment(const char* name, const char* value);

}  // namespace octile::platform
