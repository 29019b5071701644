#ifndef _WIN32

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/fail.h"
#include "base/platform.h"
#include "base/text.h"

namespace octile::platform {
namespace {

std::uint64_t kilobyte_field(const char* file, std::string_view name) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(name)) return std::strtoull(line.c_str() + name.size(), nullptr, 10) * 1024;
  }
  return 0;
}

}  // namespace

std::span<const std::byte> map_file(const std::filesystem::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) fail_input("cannot open '{}': {}", utf8(path), std::strerror(errno));
  struct stat status {};
  const bool regular = ::fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* start = regular && size > 0 ? ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  const int failure = errno;
  ::close(file);
  if (!regular) fail_input("cannot read '{}': it is not a regular file", utf8(path));
  if (start == MAP_FAILED) fail_input("cannot read '{}': {}", utf8(path), std::strerror(failure));
  return {static_cast<const std::byte*>(start), size};
}

void unmap_file(std::span<const std::byte> bytes) noexcept {
  if (!bytes.empty()) ::munmap(const_cast<std::byte*>(bytes.data()), bytes.size());
}

void release_pages(std::span<const std::byte> bytes) noexcept {
  if (bytes.empty()) return;
  const auto lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % static_cast<std::uintptr_t>(::getpagesize());
  ::madvise(const_cast<std::byte*>(bytes.data()) - lead, bytes.size() + lead, MADV_DONTNEED);
}

void replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  const int file = ::open(from.c_str(), O_RDONLY | O_CLOEXEC);
  const bool flushed = file >= 0 && ::fsync(file) == 0;
  if (file >= 0) ::close(file);
  if (!flushed || ::rename(from.c_str(), to.c_str()) != 0) {
    fail_input("cannot write '{}': {}", utf8(to), std::strerror(errno));
  }
}

void* load_library(const std::filesystem::path& path, std::string& error) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) error = ::dlerror();
  return library;
}

void* find_symbol(void* library, const char* name) { return ::dlsym(library, name); }

int usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::uint64_t available_memory() { return kilobyte_field("/proc/meminfo", "MemAvailable:"); }
std::uint64_t resident_memory() { return kilobyte_field("/proc/self/status", "VmRSS:"); }
std::uint64_t peak_resident_memory() { return kilobyte_field("/proc/self/status", "VmHWM:"); }

void trim_heap() noexcept { ::malloc_trim(0); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace octile::platform

#endif
