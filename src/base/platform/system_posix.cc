#ifndef _WIN32

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach/mach.h>
#include <malloc/malloc.h>
#else
#include <malloc.h>
#include <sched.h>
#endif

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "base/platform/cgroup.h"
#include "base/platform/system.h"
#include "base/text.h"

namespace octile::platform {
namespace {

constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

int online_cores() { return static_cast<int>(std::max(::sysconf(_SC_NPROCESSORS_ONLN), 1L)); }

/// What `ulimit` leaves of a resource.
std::uint64_t room_under(int resource, std::uint64_t used) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kNoLimit;
  return limit.rlim_cur - std::min<std::uint64_t>(limit.rlim_cur, used);
}

/// Zero, or the cause of the failure.
int flush_to_disk(const std::filesystem::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return errno;
  const int cause = ::fsync(file) == 0 ? 0 : errno;
  ::close(file);
  return cause == EINVAL || cause == ENOTSUP ? 0 : cause;  // some network and FUSE file systems cannot flush
}

#ifdef __APPLE__
mach_task_basic_info task_memory() {
  mach_task_basic_info info{};
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  ::task_info(mach_task_self(), MACH_TASK_BASIC_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return info;
}
#else
std::uint64_t process_bytes(std::string_view name) {
  return named_number("/proc/self/status", name).value_or(0) * 1024;
}

std::uint64_t machine_available_memory() {
  if (const auto kilobytes = named_number("/proc/meminfo", "MemAvailable")) return *kilobytes * 1024;
  return static_cast<std::uint64_t>(::sysconf(_SC_AVPHYS_PAGES)) * static_cast<std::uint64_t>(::getpagesize());
}
#endif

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

void prefer_huge_pages([[maybe_unused]] std::span<std::byte> bytes) noexcept {
#ifdef MADV_HUGEPAGE
  // So large a buffer comes fresh from the system, and a fault for each small page takes longer than filling it.
  constexpr std::size_t kLeastHuge = 4 << 20;
  if (bytes.size() < kLeastHuge) return;
  const auto lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % static_cast<std::uintptr_t>(::getpagesize());
  ::madvise(bytes.data() - lead, bytes.size() + lead, MADV_HUGEPAGE);
#endif
}

void replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  struct stat existing {};
  // A rename would put a plain file in place of a device or a pipe.
  if (::stat(to.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    fail_input("cannot write '{}': it is not a regular file. Name a file", utf8(to));
  }
  int cause = flush_to_disk(from);
  if (cause == 0 && ::rename(from.c_str(), to.c_str()) != 0) cause = errno;
  if (cause == ENOSPC || cause == EDQUOT) {
    fail_limit("cannot write '{}': {}. Free some space or choose another place", utf8(to), std::strerror(cause));
  }
  if (cause != 0) fail_input("cannot write '{}': {}", utf8(to), std::strerror(cause));
}

void* load_library(const std::filesystem::path& path, std::string& error) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) error = ::dlerror();
  return library;
}

void* find_symbol(void* library, const char* name) { return ::dlsym(library, name); }

#ifdef __APPLE__

int usable_cores() { return online_cores(); }

std::uint64_t available_memory() {
  static const mach_port_t host = ::mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  ::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
  const std::uint64_t spare = std::uint64_t{pages.free_count} + pages.inactive_count + pages.purgeable_count;
  return std::min<std::uint64_t>(spare * vm_kernel_page_size, room_under(RLIMIT_AS, task_memory().virtual_size));
}

std::uint64_t resident_memory() { return task_memory().resident_size; }
std::uint64_t peak_resident_memory() { return task_memory().resident_size_max; }

void trim_heap() noexcept { ::malloc_zone_pressure_relief(nullptr, 0); }

#else

int usable_cores() {
  static const std::optional<int> quota = cgroup_cores(cgroup_folders("/", "cpu"));
  cpu_set_t allowed;
  const int cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : online_cores();
  return std::min(cores, quota.value_or(cores));
}

std::uint64_t available_memory() {
  static const std::vector<std::filesystem::path> groups = cgroup_folders("/", "memory");
  return std::min({machine_available_memory(), cgroup_free_memory(groups).value_or(kNoLimit),
                   room_under(RLIMIT_AS, process_bytes("VmSize")), room_under(RLIMIT_DATA, process_bytes("VmData"))});
}

std::uint64_t resident_memory() { return process_bytes("VmRSS"); }
std::uint64_t peak_resident_memory() { return process_bytes("VmHWM"); }

void trim_heap() noexcept {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

#endif

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void set_environment(const char* name, const char* value) { ::setenv(name, value, 1); }

}  // namespace octile::platform

#endif
