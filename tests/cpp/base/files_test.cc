#include "base/files.h"

#include "base/platform/system.h"
#include "base/text.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> names_in(const TemporaryFolder& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    names.push_back(utf8(entry.path().filename()));
  }
  return names;
}

TEST(Files, BytesSurviveUnchanged) {
  const TemporaryFolder folder;
  for (const std::string& content : {std::string("a\n\r\n\0\x1a\xff", 7), std::string()}) {
    write_file(folder.path() / "file", content);
    EXPECT_EQ(MappedFile(folder.path() / "file").text(), content);
  }
}

TEST(Files, NamesOutsideEveryCodePage) {
  const TemporaryFolder folder;
  const std::string name = "modèle 模型 🙂.onnx";
  const auto path = folder.path() / path_from_utf8(name);
  EXPECT_THAT(error_of([&] { const MappedFile file(path); }), HasSubstr(name));
  write_file(path, "old");
  write_file(path, "new");
  EXPECT_EQ(MappedFile(path).text(), "new");
  EXPECT_THAT(names_in(folder), ElementsAre(name));
}

TEST(Files, PathsOver260Characters) {
  const TemporaryFolder folder;
  const auto path = folder.path() / std::string(250, 'n');
  write_file(path, "content");
  EXPECT_EQ(MappedFile(path).text(), "content");
  platform::replace_file(path, folder.path() / "short");
  EXPECT_THAT(names_in(folder), ElementsAre("short"));
}

TEST(Files, NothingChangesBeforeTheCommit) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "model";
  write_file(path, "old");
  {
    AtomicFile abandoned(path);
    abandoned.write("half");
    abandoned.finish();
  }
  EXPECT_THAT(names_in(folder), ElementsAre("model"));
  AtomicFile file(path);
  file.write("new");
  EXPECT_EQ(MappedFile(path).text(), "old");
  file.commit();
  EXPECT_EQ(MappedFile(path).text(), "new");
  EXPECT_THAT(names_in(folder), ElementsAre("model"));
}

TEST(Files, FoldersAndMissingPlacesAreNamedInTheError) {
  const TemporaryFolder folder;
  const auto inner = folder.path() / "inner";
  EXPECT_THAT(error_of([&] { write_file(inner / "out.onnx", "x"); }), HasSubstr("out.onnx"));
  std::filesystem::create_directory(inner);
  EXPECT_THAT(error_of([&] { write_file(inner, "x"); }), HasSubstr("inner': it is not a regular file"));
  EXPECT_THAT(error_of([&] { const MappedFile file(inner); }), HasSubstr("inner': it is not a regular file"));
  EXPECT_THAT(names_in(folder), ElementsAre("inner"));
}

TEST(Files, ATemporaryFolderGoesWithItsContent) {
  std::filesystem::path path;
  {
    const TemporaryFolder folder, other;
    path = folder.path();
    EXPECT_NE(path, other.path());
    write_file(path / "file", "x");
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

}  // namespace
}  // namespace octile
