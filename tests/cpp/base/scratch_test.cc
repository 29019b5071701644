#include "base/scratch.h"

#include <gtest/gtest.h>

#include "base/files.h"
#include "base/text.h"

namespace octile {
namespace {

class Litter : public testing::TestWithParam<Scratch::Kind> {
 protected:
  /// What a killed run leaves: the name, and no lock.
  std::filesystem::path abandoned() const {
    std::filesystem::path path = Scratch::create(GetParam(), place.path())->path();
    plant(path);
    return path;
  }

  static void plant(const std::filesystem::path& path) {
    const bool is_folder = GetParam() == Scratch::Kind::folder;
    if (is_folder) std::filesystem::create_directory(path);
    std::ofstream(is_folder ? path / "weights" : path) << "half";
  }

  TemporaryFolder place;
};

TEST_P(Litter, GoesWhenAFileIsSavedBesideIt) {
  const std::filesystem::path path = abandoned();
  ASSERT_TRUE(std::filesystem::exists(path));
  write_file(place.path() / "model", "new");
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_P(Litter, IsNotWhatALiveRunHolds) {
  const std::unique_ptr<Scratch> live = Scratch::create(GetParam(), place.path());
  clear_litter(place.path());
  EXPECT_TRUE(std::filesystem::exists(live->path()));
}

TEST_P(Litter, IsNotALookalike) {
  std::string name = utf8(abandoned().filename());
  name[10] = name[10] == '0' ? '1' : '0';
  for (const std::string& other : {name, std::string("octile-0123456789abcdef"), std::string("octile-notes")}) {
    plant(place.path() / other);
    clear_litter(place.path());
    EXPECT_TRUE(std::filesystem::exists(place.path() / other)) << other;
  }
}

#ifndef _WIN32
TEST_P(Litter, IsNeverReachedThroughALink) {
  const std::filesystem::path link = Scratch::create(GetParam(), place.path())->path();
  plant(place.path() / "precious");
  std::filesystem::create_symlink("precious", link);
  clear_litter(place.path());
  EXPECT_TRUE(std::filesystem::exists(link));
  EXPECT_FALSE(std::filesystem::is_empty(place.path() / "precious"));
}
#endif

INSTANTIATE_TEST_SUITE_P(Kinds, Litter, testing::Values(Scratch::Kind::partial_file, Scratch::Kind::folder));

}  // namespace
}  // namespace octile
