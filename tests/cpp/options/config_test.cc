#include <random>

#include "base/files.h"
#include "options/check.h"
#include "options/config.h"
#include "support/errors.h"

namespace octile {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kExample = R"({
  // Keys may be spelled as flags too.
  "data": "photos", "output": "/models/out.onnx", "target": "chip.json", "nncase_python": "python3.10",
  "max-memory": "1.5GiB", "--quantize-all": true, "threads": 2.0, "samples": "all", "stats": ["a", "../b"],
  "mean": [0.485, 0.456, 0.406], "std": 0.5, "image_size": [240, 320], "resize": null,
  "input": {"w": 1.5, "size": [3, 4]},
  "exclude": "a,b", /* one name */
  "exclude_between": ["a:b", ["c", "d"], {"firsts": ["e", "f"], "lasts": "g"}],
  "overrides": [{"nodes": "type:Conv", "precision": "int16", "range": [0, 6]}, "a,granularity=tensor"]
})";

std::string refusal(std::string_view content) {
  return error_of([&] { parse_config(content, ""); });
}

TEST(Config, ReadsEveryFormOfValue) {
  const Options options = parse_config(kExample, "").options;
  EXPECT_EQ(options.max_memory, 1'610'612'736U);
  EXPECT_TRUE(options.quantize_all);
  EXPECT_EQ(options.threads, 2);
  EXPECT_EQ(options.resize, std::nullopt);
  EXPECT_EQ(options.image_size, (ImageSize{240, 320}));
  EXPECT_THAT(options.mean, ElementsAre(0.485F, 0.456F, 0.406F));
  EXPECT_THAT(options.std, ElementsAre(0.5F));
  EXPECT_THAT(options.input, ElementsAre("w=1.5", "size=3,4"));
  EXPECT_THAT(options.exclude, ElementsAre("a,b"));
  EXPECT_THAT(options.exclude_between.at(1).lasts, ElementsAre("d"));
  EXPECT_THAT(options.exclude_between.at(2).firsts, ElementsAre("e", "f"));
  EXPECT_EQ(options.overrides.at(0).range, (Range{0, 6}));
  EXPECT_EQ(options.overrides.at(1).granularity, Granularity::tensor);
}

TEST(Config, PathsAreRelativeToTheFile) {
  const TemporaryFolder folder;
  write_file(folder.path() / "octile.json", "\xEF\xBB\xBF" + std::string(kExample));
  const Config config = read_config(folder.path() / "octile.json");
  EXPECT_EQ(config.data, folder.path() / "photos");
  EXPECT_EQ(config.output, folder.path().root_name() / "/models/out.onnx");
  EXPECT_EQ(fs::path(config.options.target), folder.path() / "chip.json");
  EXPECT_THAT(config.options.stats, ElementsAre(folder.path() / "a", folder.path() / "../b"));
  EXPECT_EQ(config.options.nncase_python, "python3.10");
  EXPECT_EQ(parse_config(R"({"target": "npu"})", folder.path()).options.target, "npu");
}

TEST(Config, ReadsUtf16) {
  const std::u16string content = u"\uFEFF{\"exclude\": \"\u00e9\U0001F600\"}";
  const std::string_view bytes(reinterpret_cast<const char*>(content.data()), 2 * content.size());
  EXPECT_THAT(parse_config(bytes, "").options.exclude, ElementsAre("\xC3\xA9\xF0\x9F\x98\x80"));
}

TEST(Config, SaysWhatIsWrong) {
  EXPECT_THAT(refusal("{\n\"effort\": quick}"), AllOf(HasSubstr("not valid JSON"), HasSubstr("line 2")));
  EXPECT_THAT(refusal(R"({"data": "C:\images"})"), HasSubstr("each backslash twice"));
  EXPECT_THAT(refusal("[]"), HasSubstr("an object of options"));
  EXPECT_THAT(refusal(R"({"efort": "quick"})"), HasSubstr("did you mean 'effort'"));
  EXPECT_THAT(refusal(R"({"threads": [1, 2]})"), HasSubstr("threads: expected a whole number"));
  EXPECT_THAT(refusal(R"({"max-memory": 1, "max_memory": 2})"), HasSubstr("twice"));
  EXPECT_THAT(refusal(std::string(100'000, '[')), HasSubstr("nested"));
  EXPECT_THAT(error_of([] { read_config("absent.json"); }), HasSubstr("'absent.json': it cannot be opened"));
}

TEST(Config, DamagedFilesGiveInputErrors) {
  const std::vector<std::string> pieces = {"[", "]", "{}", "[]",    "null",    "\"",
                                           ",", ":", "-1", "1e999", "\\u0000", "\xFF"};
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string content(kExample);
    for (unsigned edits = 1 + random() % 3; edits > 0; --edits) {
      const std::size_t at = random() % content.size();
      const std::size_t length = random() % 6;
      content.replace(at, length, pieces[random() % pieces.size()]);
    }
    try {
      check_options(parse_config(content, "folder").options, Command::quantize);
      ++accepted;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::input) << content;
    }
  }
  EXPECT_GT(accepted, 0);
}

}  // namespace
}  // namespace octile
