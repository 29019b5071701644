#include "octile/run_files.h"

#include <map>

#include "base/file_watch.h"
#include "base/files.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::HasSubstr;

class UsersFile : public testing::Test {
 protected:
  UsersFile() {
    std::filesystem::create_directory(folder);
    write_file(path, std::string(kBytes, 'x'));
  }

  static constexpr std::size_t kBytes = 1 << 18;
  TemporaryFolder temporary;
  // Files that lie directly in a temporary folder are octile's own.
  std::filesystem::path folder = temporary.path() / "user", path = folder / "model";
};

TEST_F(UsersFile, CollidesInEitherOrder) {
  RunFiles input_first, output_first;
  input_first.add_input("the model", path);
  EXPECT_THAT(error_of([&] { input_first.add_output("-o", folder / "." / "model"); }), HasSubstr("would be lost"));
  output_first.add_output("-o", path);
  EXPECT_THAT(error_of([&] { output_first.add_input("the model", path); }), HasSubstr("would be lost"));
}

TEST_F(UsersFile, CollidesWithANewNameInOtherCaseOnlyWhereThatIsOneFile) {
  const bool ignores_case = std::filesystem::exists(folder / "MODEL");
  for (const auto& [name, capitals] : std::map<std::u8string, std::u8string>{{u8"new", u8"NEW"}, {u8"été", u8"ÉTÉ"}}) {
    EXPECT_EQ(lead_to_one_file(folder / name, folder / capitals), ignores_case);
    EXPECT_FALSE(lead_to_one_file(folder / name, folder / u8"ünlike"));
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(UsersFile, IsReplacedWhileItIsMapped) {
  {
    const MappedFile mapped(path);
    write_file(path, "new");
    EXPECT_TRUE(mapped.text() == std::string(kBytes, 'x'));
    EXPECT_TRUE(mapped.watch()->changed());
  }
  EXPECT_EQ(MappedFile(path).text(), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(UsersFile, IsListedOnceAndOnlyIfAnOutputExists) {
  int listings = 0;
  RunFiles files;
  files.add_inputs("the data", folder, [&](const std::filesystem::path&) {
    ++listings;
    return std::vector{path};
  });
  files.add_output("-o", folder / "new");
  EXPECT_EQ(listings, 0);
  write_file(folder / "old", "an earlier result");
  files.add_output("--html", folder / "old");
  EXPECT_EQ(files.role_of(path), "the data");
  EXPECT_EQ(listings, 1);
}

TEST_F(UsersFile, IsSeenToChange) {
  const FileWatch watch(path);
  EXPECT_FALSE(watch.changed());
  write_file(path, std::string(kBytes, 'y'));
  EXPECT_THAT(error_of([&] { watch.require_unchanged("the model"); }), HasSubstr("the model changed during the run"));
}

#ifndef _WIN32
TEST_F(UsersFile, ReadsAsZerosOnceCutShort) {
  const MappedFile file(path);
  EXPECT_EQ(FileWatch::behind(&file.bytes().back()), file.watch());
  std::filesystem::resize_file(path, 0);
  EXPECT_EQ(file.text().find_first_not_of('\0'), std::string_view::npos);
  EXPECT_TRUE(file.watch()->changed());
}

TEST_F(UsersFile, IsNotWrittenThroughALoopOfLinks) {
  std::filesystem::create_symlink("loop", folder / "loop");
  EXPECT_THAT(error_of([&] { write_file(folder / "loop", "x"); }), HasSubstr("links form a loop"));
}
#endif

}  // namespace
}  // namespace octile
