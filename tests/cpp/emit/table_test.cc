#include "emit/tables/table.h"

#include <limits>
#include <random>

#include "base/files.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::AllOf;
using testing::HasSubstr;

RangeTable awkward() { return {{"input:0", {-3, 0.1F}}, {"a: b 1", {0, 127}}, {"\"é\\", {-1e-5F, 0}}}; }

std::vector<std::string> every_form(const RangeTable& ranges) {
  return {tensorrt_cache(ranges), onnxruntime_text(ranges), onnxruntime_json(ranges), onnxruntime_flatbuffers(ranges)};
}

std::string refusal(const std::string& bytes) {
  return error_of([&] { parse_table(bytes, "t.cache"); });
}

TEST(Table, HoldsTheTrueLargestMagnitude) {
  const RangeTable ranges{{"a:0", {-127, 0.1F}}, {"b", {0, 0.1F}}, {"dead", {0, 0}}};
  EXPECT_EQ(tensorrt_cache(ranges), "TRT-100300-EntropyCalibration2\na:0: 3f800000\nb: 3a4e69a0\ndead: 3c010204\n");
  EXPECT_EQ(onnxruntime_text(ranges), "a:0 127.0\nb 0.10000000149011612\ndead 0.0\n");
  EXPECT_THAT(tensorrt_cache(ranges, {8501, "MinMaxCalibration"}), testing::StartsWith("TRT-8501-MinMaxCalibration\n"));
}

TEST(Table, ReadsWhatOnnxRuntimeWrote) {
  const RangeTable ranges{{"input:0", {-2, 2.5}}, {"/head/a b", {0, 0.1F}}, {"é", {-3, -1e-5F}}};
  EXPECT_EQ(read_table("tests/data/tables/calibration.json"), ranges);
  // Its writer takes the highest value for the largest magnitude.
  const RangeTable magnitudes{{"input:0", {-2.5, 2.5}}, {"/head/a b", {-0.1F, 0.1F}}, {"é", {-1e-5F, 1e-5F}}};
  EXPECT_EQ(read_table("tests/data/tables/calibration.cache"), magnitudes);
  EXPECT_EQ(read_table("tests/data/tables/calibration.flatbuffers"), magnitudes);
  EXPECT_EQ(parse_table(R"({"x": [-1, 2.5]})", "plain.json"), (RangeTable{{"x", {-1, 2.5}}}));
}

TEST(Table, ComesBackInEveryFormAndFromWindows) {
  std::vector<std::string> files = every_form(awkward());
  for (std::size_t i = 0; i < 3; ++i) {
    std::string windows = "\xef\xbb\xbf";
    for (const char letter : files[i] + "\n") windows += letter == '\n' ? "\r\n" : std::string(1, letter);
    files.push_back(windows);
  }
  for (const std::string& file : files) {
    const RangeTable read = parse_table(file, "table");
    ASSERT_EQ(read.size(), awkward().size());
    for (const auto& [name, range] : awkward()) {
      EXPECT_FLOAT_EQ(std::max(-read.at(name).low, read.at(name).high), std::max(-range.low, range.high));
    }
  }
  EXPECT_EQ(parse_table(onnxruntime_json(awkward()), "table"), awkward());
}

TEST(Table, RefusesToWriteWhatItCannotHold) {
  const RangeTable broken_name{{"a\nb", {0, 1}}}, endless{{"x", {0, std::numeric_limits<float>::infinity()}}};
  EXPECT_THAT(error_of([&] { tensorrt_cache(broken_name); }), HasSubstr(R"("a\nb")"));
  EXPECT_THAT(error_of([&] { onnxruntime_text(broken_name); }), HasSubstr("one line"));
  EXPECT_THAT(error_of([&] { onnxruntime_json({{"\xff", {0, 1}}}); }), HasSubstr("UTF-8"));
  EXPECT_THAT(error_of([&] { onnxruntime_flatbuffers(endless); }), HasSubstr("'x'"));
}

TEST(Table, SaysWhatIsWrongWithAFile) {
  EXPECT_THAT(refusal(""), AllOf(HasSubstr("t.cache"), HasSubstr("no tensor")));
  EXPECT_THAT(refusal("TRT-8501-EntropyCalibration2\na: 3f80000\n"), HasSubstr("line 2"));
  EXPECT_THAT(refusal("TRT-8501-EntropyCalibration2\na: 7fc00000\n"), HasSubstr("line 2"));
  EXPECT_THAT(refusal("a: 40000000\n"), HasSubstr("first line"));
  EXPECT_THAT(refusal("a 1.0\nb nan\n"), HasSubstr("line 2"));
  EXPECT_THAT(refusal("a 1e39\n"), HasSubstr("line 1"));
  EXPECT_THAT(refusal("a 1.0\na 2.0\n"), HasSubstr("two ranges"));
  EXPECT_THAT(refusal(R"({"a": [2, 1]})"), HasSubstr("\"a\""));
  EXPECT_THAT(refusal("{\"a\": " + std::string(100'000, '[')), HasSubstr("JSON"));
  EXPECT_THAT(refusal("\xff\xfe\x01\xd8"), HasSubstr("damaged UTF-16"));
}

TEST(Table, SurvivesMutations) {
  std::mt19937 random(1);
  for (const std::string& file : every_form(awkward())) {
    int refused = 0;
    for (int round = 0; round < 1000; ++round) {
      std::string mutated = file.substr(0, round % 4 == 0 ? 1 + (random() % file.size()) : file.size());
      mutated[random() % mutated.size()] = static_cast<char>(random());
      try {
        for (const auto& [name, range] : parse_table(mutated, "table")) ASSERT_LE(range.low, range.high);
      } catch (const Error& error) {
        ASSERT_EQ(error.kind(), ErrorKind::input);
        ++refused;
      }
    }
    EXPECT_GT(refused, 100);
  }
}

}  // namespace
}  // namespace octile
