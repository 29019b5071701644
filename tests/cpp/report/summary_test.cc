#include <limits>

#include "octile/report.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Report good_report() {
  return {.model = "net.onnx",
          .samples = 512,
          .samples_available = 1000,
          .float_bytes = 4000,
          .bytes = 1000,
          .layers = {.integer = 20, .floating = 1},
          .verification = Verification{.sqnr_db = 28.44, .float_ms = 24, .quantized_ms = 12},
          .refinements = {{"rounding", true, "+3 dB"}, {"equalisation", false, ""}},
          .worst_layers = {{"stem", 12}}};
}

TEST(Summary, StartsWithTheVerdict) {
  EXPECT_THAT(to_text(good_report()),
              AllOf(StartsWith("net.onnx: 4.0x smaller, 2.0x faster, 28.4 dB SQNR\n"), HasSubstr("rounding: +3 dB"),
                    Not(HasSubstr("equalisation")), Not(HasSubstr("stem"))));
}

TEST(Summary, IsPlainAboutABadResult) {
  Report report = good_report();
  report.bytes = 4100;
  report.layers = {.floating = 21};
  report.verification = Verification{.sqnr_db = 3, .float_ms = 10, .quantized_ms = 15};
  report.warnings = {"poor\nresult"};
  EXPECT_THAT(to_text(report), AllOf(HasSubstr("NO LAYER was quantized, the same size, 3.0 dB SQNR"),
                                     HasSubstr("Warning: poor\\u000aresult"), HasSubstr("12.0 dB  stem")));
  report.verification.reset();
  EXPECT_THAT(to_text(report), HasSubstr("not verified"));
}

TEST(Summary, MentionsTheDefaultLimitOnlyWhereItApplied) {
  Report report = good_report();
  EXPECT_THAT(to_text(report), HasSubstr("512 of 1000 (--samples all"));
  report.samples_available.reset();
  EXPECT_THAT(to_text(report), HasSubstr("512 (--samples all"));
  report.samples = 12;
  report.samples_available = 13;
  EXPECT_THAT(to_text(report), HasSubstr("12 of 13\n"));
}

TEST(Summary, JsonSurvivesBadBytesAndNumbers) {
  Report report = good_report();
  report.model = "a\xFF";
  report.verification = Verification{.sqnr_db = std::numeric_limits<double>::quiet_NaN()};
  EXPECT_THAT(to_json(report),
              AllOf(HasSubstr("\"a\xEF\xBF\xBD\""), HasSubstr(R"("sqnr_db": null)"), HasSubstr(R"("speedup": null)")));
}

}  // namespace
}  // namespace octile
