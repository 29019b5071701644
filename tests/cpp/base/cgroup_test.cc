#include <gtest/gtest.h>

#include "base/files.h"
#include "base/platform/cgroup.h"

namespace octile::platform {
namespace {

class Cgroup : public testing::Test {
 protected:
  void put(const std::string& name, std::string_view content) {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    write_file(root_.path() / name, content);
  }
  void join_version2(const std::string& group) {
    put("proc/self/cgroup", "0::" + group + "\n");
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/a rw\n30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n");
  }
  /// A hybrid system, where the version 2 tree exists but has no controllers.
  void join_version1(const std::string& group, const std::string& mounted) {
    put("proc/self/cgroup", "0::/\n5:cpuset:/other\n4:memory:" + group + "\n3:cpu,cpuacct:" + group + "\n");
    const auto mount = [&](const std::string& place, const std::string& controllers) {
      return "31 22 0:27 " + mounted + " " + place + " rw - cgroup cgroup rw," + controllers + "\n";
    };
    put("proc/self/mountinfo", "30 22 0:26 / /unified rw - cgroup2 cgroup2 rw\n" + mount("/cpuset", "cpuset") +
                                   mount("/my\\040memory", "memory") + mount("/cpu", "cpu,cpuacct"));
  }
  std::optional<std::uint64_t> memory() { return cgroup_free_memory(cgroup_folders(root_.path(), "memory")); }
  std::optional<int> cores() { return cgroup_cores(cgroup_folders(root_.path(), "cpu")); }

 private:
  TemporaryFolder root_;
};

TEST_F(Cgroup, MissingOrGarbledFilesMeanNoLimit) {
  EXPECT_FALSE(memory());
  put("proc/self/cgroup", "nonsense\n:\n");
  put("proc/self/mountinfo", "\n - \n1 2 - cgroup2\n");
  EXPECT_FALSE(memory());
  EXPECT_FALSE(cores());
}

TEST_F(Cgroup, BothSpellingsOfUnlimited) {
  join_version2("/");
  put("cg/memory.max", "max\n");
  put("cg/cpu.max", "max 100000\n");
  EXPECT_FALSE(memory());
  EXPECT_FALSE(cores());
  join_version1("/", "/");
  put("my memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("cpu/cpu.cfs_quota_us", "-1\n");
  put("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_FALSE(memory());
  EXPECT_FALSE(cores());
}

TEST_F(Cgroup, FileCacheIsFreeButSharedMemoryIsNot) {
  join_version2("/");
  put("cg/memory.max", "1000\n");
  put("cg/memory.current", "900\n");
  put("cg/memory.stat", "anon 300\nfile 600\nshmem 100\ninactive_file 350\nactive_file 150\n");
  EXPECT_EQ(memory(), 600);
  put("cg/memory.high", "700\n");
  EXPECT_EQ(memory(), 300);
  put("cg/memory.high", "100\n");
  EXPECT_EQ(memory(), 0);
}

TEST_F(Cgroup, TheTightestAncestorCounts) {
  join_version2("/pod/job:1/step");
  put("cg/pod/memory.max", "5000\n");
  put("cg/pod/memory.current", "4500\n");
  put("cg/pod/job:1/step/memory.max", "2000\n");
  put("cg/pod/job:1/step/memory.current", "100\n");
  put("cg/pod/sibling/memory.max", "1\n");
  put("cg/pod/cpu.max", "800000 100000\n");
  put("cg/pod/job:1/cpu.max", "250000 100000\n");
  EXPECT_EQ(memory(), 500);
  EXPECT_EQ(cores(), 3);
}

TEST_F(Cgroup, Version1InAContainerThatSeesOnlyItsSubtree) {
  join_version1("/docker/abc/inner", "/docker/abc");
  put("my memory/inner/memory.limit_in_bytes", "1000\n");
  put("my memory/inner/memory.usage_in_bytes", "800\n");
  put("my memory/inner/memory.stat", "inactive_file 1\nactive_file 1\ntotal_inactive_file 200\ntotal_active_file 50\n");
  put("cpu/cpu.cfs_quota_us", "10000\n");
  put("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(memory(), 450);
  EXPECT_EQ(cores(), 1);
}

TEST_F(Cgroup, Version1ReportsTheLimitOfHiddenAncestors) {
  join_version1("/elsewhere", "/docker/abc");
  put("my memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("my memory/memory.usage_in_bytes", "100\n");
  put("my memory/memory.stat", "hierarchical_memory_limit 4000\n");
  EXPECT_EQ(memory(), 3900);
}

}  // namespace
}  // namespace octile::platform
