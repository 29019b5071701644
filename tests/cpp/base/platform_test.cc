#include "base/platform/system.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/resource.h>
#include <sys/stat.h>
#endif
#ifdef __linux__
#include <sched.h>
#endif

#include <cstdlib>
#include <thread>

#include "base/files.h"
#include "base/platform/cgroup.h"
#include "base/text.h"
#include "support/errors.h"

namespace octile::platform {
namespace {

using testing::HasSubstr;

constexpr std::size_t kMegabyte = 1 << 20;

TEST(Platform, ReleasedPagesComeBack) {
  const TemporaryFolder folder;
  const std::string content = std::string(16 * kMegabyte, 'x') + "end";
  write_file(folder.path() / "large", content);
  const MappedFile file(folder.path() / "large");
  ASSERT_TRUE(file.text() == content);
  [[maybe_unused]] const std::uint64_t before = resident_memory();
  release_pages(file.bytes().subspan(5));  // not on a page boundary
#ifdef __linux__
  EXPECT_LT(resident_memory() + 8 * kMegabyte, before);
#endif
  EXPECT_TRUE(file.text() == content);
}

TEST(Platform, ResidentMemoryFollowsUse) {
  const std::uint64_t before = resident_memory();
  const std::string block(64 * kMegabyte, 'x');
  const std::uint64_t after = resident_memory();
  EXPECT_GT(after, before + block.size() / 2);
  EXPECT_LT(after, before + block.size() * 2);
  trim_heap();
  EXPECT_GT(peak_resident_memory(), before + block.size() / 2);
}

TEST(Platform, FreeMemoryAndCoresArePlausible) {
  EXPECT_GT(available_memory(), 16 * kMegabyte);
  EXPECT_LT(available_memory(), std::uint64_t{1} << 45);
  EXPECT_GE(usable_cores(), 1);
  EXPECT_LE(usable_cores(), static_cast<int>(std::thread::hardware_concurrency()));
}

TEST(Platform, EnvironmentIsUtf8) {
#ifdef _WIN32
  ::SetEnvironmentVariableW(L"OCTILE_TEST_WORD", L"caf\u00e9 \u6a21\u578b");
#else
  ::setenv("OCTILE_TEST_WORD", "café 模型", 1);
#endif
  EXPECT_EQ(environment("OCTILE_TEST_WORD"), "café 模型");
  EXPECT_EQ(environment("OCTILE_TEST_UNSET"), "");
}

TEST(Platform, LoadsALibraryAndFindsItsFunctions) {
#if defined(_WIN32)
  const char* name = "msvcrt.dll";
#elif defined(__APPLE__)
  const char* name = "libSystem.B.dylib";
#else
  const char* name = "libm.so.6";
#endif
  std::string error;
  void* library = load_library(name, error);
  ASSERT_NE(library, nullptr) << error;
  auto* root = reinterpret_cast<double (*)(double)>(find_symbol(library, "sqrt"));
  ASSERT_NE(root, nullptr);
  EXPECT_EQ(root(9), 3);
  EXPECT_EQ(find_symbol(library, "octile_has_no_such_function"), nullptr);

  EXPECT_EQ(load_library("nowhere/absent_library", error), nullptr);
  EXPECT_THAT(error, HasSubstr("absent_library"));
}

#ifndef _WIN32
TEST(Platform, APipeIsNeitherReadNorReplaced) {
  const TemporaryFolder folder;
  const auto pipe = folder.path() / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_THAT(error_of([&] { map_file(pipe); }), HasSubstr("not a regular file"));
  EXPECT_THAT(error_of([&] { write_file(pipe, "model"); }), HasSubstr("not a regular file"));
  EXPECT_TRUE(std::filesystem::is_fifo(pipe));
}
#endif

#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
TEST(Platform, FreeMemoryHeedsTheAddressSpaceLimit) {
  rlimit original{};
  ASSERT_EQ(::getrlimit(RLIMIT_AS, &original), 0);
  const std::uint64_t used = named_number("/proc/self/status", "VmSize").value_or(0) * 1024;
  const rlimit tight{used + 32 * kMegabyte, original.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_AS, &tight), 0);
  const std::uint64_t room = available_memory();
  ::setrlimit(RLIMIT_AS, &original);
  EXPECT_LE(room, 33 * kMegabyte);
  EXPECT_GE(room, 28 * kMegabyte);
}

TEST(Platform, CoresHeedAffinity) {
  const std::jthread pinned([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cores(), 1);
  });
}
#endif

}  // namespace
}  // namespace octile::platform
