#ifndef _WIN32

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/platform/file_system.h"

namespace octile::platform {
namespace {

std::int64_t nanoseconds_of(const timespec& time) {
  // Unsigned, since a damaged time may overflow and only equality matters.
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

PathLock lock_path(const std::filesystem::path& path, int how) {
  const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  int file = ::open(path.c_str(), O_RDWR | flags);  // NFS locks only what is open for writing
  if (file < 0) file = ::open(path.c_str(), O_RDONLY | flags);
  if (file < 0) return nullptr;
  const std::shared_ptr<const int> held(new int(file), [](const int* open) {
    ::close(*open);
    delete open;
  });
  while (::flock(file, how) != 0) {
    if (errno != EINTR) return nullptr;
  }
  return held;
}

bool (*is_our_page)(const void*) = nullptr;
std::uintptr_t page_bytes = 0;
struct sigaction earlier_bus_action {};

bool replace_with_zeros(void* address) {
  void* page = static_cast<char*>(address) - reinterpret_cast<std::uintptr_t>(address) % page_bytes;
  return ::mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const int saved = errno;
  const bool is_fault = info->si_code == BUS_ADRERR || info->si_code == BUS_OBJERR || info->si_code == BUS_ADRALN;
  const bool mended = is_fault && is_our_page(info->si_addr) && replace_with_zeros(info->si_addr);
  errno = saved;
  if (mended) return;
  if (earlier_bus_action.sa_handler == SIG_DFL || earlier_bus_action.sa_handler == SIG_IGN) {
    ::sigaction(signal, &earlier_bus_action, nullptr);
    ::raise(signal);
  } else if ((earlier_bus_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_bus_action.sa_sigaction(signal, info, context);
  } else {
    earlier_bus_action.sa_handler(signal);
  }
}

}  // namespace

std::optional<FileStamp> stamp_of(const std::filesystem::path& path) noexcept {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
#ifdef __APPLE__
  const timespec written = status.st_mtimespec, changed = status.st_ctimespec;
#else
  const timespec written = status.st_mtim, changed = status.st_ctim;
#endif
  return FileStamp{.identity = {static_cast<std::uint64_t>(status.st_dev), status.st_ino},
                   .size = static_cast<std::uint64_t>(status.st_size),
                   .written = nanoseconds_of(written),
                   .changed = nanoseconds_of(changed),
                   .permissions = status.st_mode,
                   .links = status.st_nlink};
}

std::filesystem::path full_path(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored);
}

std::filesystem::path real_path(const std::filesystem::path& path, std::error_code& failure) {
  return std::filesystem::canonical(path, failure);
}

void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to) noexcept {
  struct stat status {};
  if (::stat(from.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  // Only the superuser may give a file away, but any member of the group may keep that.
  [[maybe_unused]] const bool kept = ::chown(to.c_str(), status.st_uid, status.st_gid) == 0 ||
                                     ::chown(to.c_str(), static_cast<uid_t>(-1), status.st_gid) == 0;
  ::chmod(to.c_str(), status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
}

PathLock lock_as_used(const std::filesystem::path& path) { return lock_path(path, LOCK_EX); }

PathLock lock_if_unused(const std::filesystem::path& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0 || status.st_uid != ::geteuid()) return nullptr;
  return lock_path(path, LOCK_EX | LOCK_NB);
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

void survive_lost_pages(bool (*is_ours)(const void*)) {
  is_our_page = is_ours;
  page_bytes = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigemptyset(&action.sa_mask);
  ::sigaction(SIGBUS, &action, &earlier_bus_action);
}

}  // namespace octile::platform

#endif
