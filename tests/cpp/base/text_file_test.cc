#include "base/text_file.h"

#include "base/files.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::HasSubstr;

TEST(TextFile, TheByteOrderMarkChoosesTheEncoding) {
  const std::string wanted = "a\xc3\xa9\xf0\x9f\x98\x80";
  EXPECT_EQ(decode_text(wanted, "it"), wanted);
  EXPECT_EQ(decode_text("\xef\xbb\xbf" + wanted, "it"), wanted);
  EXPECT_EQ(decode_text({"\xff\xfe\x61\0\xe9\0\x3d\xd8\0\xde", 10}, "it"), wanted);
  EXPECT_EQ(decode_text({"\xfe\xff\0\x61\0\xe9\xd8\x3d\xde\0", 10}, "it"), wanted);
}

TEST(TextFile, NothingIsGuessed) {
  EXPECT_THAT(error_of([] { decode_text("a\n\xe9", "it"); }), HasSubstr("at line 2. Save it as UTF-8"));
  EXPECT_THAT(error_of([] { decode_text({"a\0b\0", 4}, "it"); }), HasSubstr("save it as UTF-8"));
  EXPECT_EQ(decode_text("\xe9", "it", InvalidText::keep), "\xe9");
}

TEST(TextFile, AFileOverTheLimitIsRefused) {
  const TemporaryFolder folder;
  write_file(folder.path() / "a.txt", "1234");
  EXPECT_EQ(read_text(folder.path() / "a.txt", 4), "1234");
  EXPECT_THAT(error_of([&] { read_text(folder.path() / "a.txt", 3); }), HasSubstr("a.txt' is over the limit"));
}

}  // namespace
}  // namespace octile
