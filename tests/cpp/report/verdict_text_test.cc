#include "report/verdict_text.h"

#include "support/errors.h"

namespace octile {
namespace {

Report timed_report(double float_ms, double quantized_ms, const Timing& timing) {
  const TaskFigure task{"detect", "mAP", 91.5, {88, 94}, 32, "%"};
  return {.model = "net.onnx",
          .float_bytes = 4000,
          .bytes = 1000,
          .layers = {.integer = 20},
          .verification = Verification{.outputs = {{"cache", 3, 0.5, "", 0, {}, {}, true, false},
                                                   {"extra", 30, 0.999},
                                                   {"head", 43.8, 1, "scores", 13.8}},
                                       .sqnr_db = 3,
                                       .float_ms = float_ms,
                                       .quantized_ms = quantized_ms,
                                       .task = task,
                                       .timing = timing}};
}

TEST(VerdictText, LeadsWithTheTaskThenTheWorstPartAndNeverACache) {
  const std::string page =
      to_text(timed_report(20, 10, {.threads = 2, .inputs = "1x3x8x8", .rounds = 5, .spread = 0.02}));
  EXPECT_THAT(page, testing::StartsWith("net.onnx: mAP 91.5% (88.0 to 94.0), 4.0x smaller, 2.0x faster\n"));
  EXPECT_THAT(page, testing::HasSubstr("Fidelity  head: worst part scores: 13.8 dB; as a whole 43.8 dB"));
  EXPECT_THAT(page, testing::HasSubstr("on 2 threads at 1x3x8x8, with a spread of 2% over 5 rounds"));
  EXPECT_THAT(page, testing::Not(testing::AnyOf(testing::HasSubstr("3.0 dB"), testing::HasSubstr("NOISY"))));
}

TEST(VerdictText, SaysPlainlyWhenTheFloatModelInBf16IsQuicker) {
  const Report report = timed_report(6.8, 10, {.float_type = "bf16", .float32_ms = 18});
  EXPECT_THAT(to_text(report), testing::AllOf(testing::HasSubstr("1.5x SLOWER than float in bf16\n"),
                                              testing::HasSubstr("the FLOAT model is the quicker"),
                                              testing::HasSubstr("18 ms, and the result is 1.8x faster")));
  EXPECT_THAT(to_json(report), testing::HasSubstr(R"("speedup_over_float32": 1.8)"));
  EXPECT_THAT(to_text(timed_report(12, 10, {.float_type = "bf16", .float32_ms = 18})),
              testing::Not(testing::HasSubstr("is the quicker")));
}

TEST(VerdictText, GivesDecodingAndThePromptApart) {
  EXPECT_THAT(to_text(timed_report(10, 14, {.decoding = DecodingTime{26, 10, 63}})),
              testing::AllOf(testing::HasSubstr("decoding 2.6x faster, the prompt 1.4x SLOWER"),
                             testing::HasSubstr("26 ms -> 10 ms for each new token, with 63 in the cache")));
}

TEST(VerdictText, ExplainsAPoorResultWhoseAnswersHeld) {
  Verification check{.samples = 2, .outputs = {{"scores", 17}}, .sqnr_db = 17};
  check.task = {"classify", "top-1 agreement", 100, {34.2, 100}, 2, "%", {{"dB on the task's loss", 12}}, true};
  EXPECT_THAT(headline(0, 0, check, true), testing::StartsWith("POOR at 12.0 dB on the task's loss, top-1"));
  EXPECT_THAT(what_is_poor(check), testing::HasSubstr("to 2 samples have only 12.0 dB"));
}

TEST(VerdictText, FlagsNoise) {
  const Report report = timed_report(20, 10, {.noisy = true, .busy = true});
  EXPECT_THAT(to_text(report), testing::AllOf(testing::HasSubstr("2.0x faster (NOISY timing)\n"),
                                              testing::HasSubstr("NOISY: other processes kept the machine busy")));
  EXPECT_THAT(to_json(report), testing::HasSubstr(R"("timing_is_noisy": true)"));
}

TEST(VerdictText, GivesNoSpeedupWhereNothingWasQuantized) {
  Report report = timed_report(20, 10, {});
  report.layers = {.floating = 20};
  EXPECT_THAT(to_text(report), testing::Not(testing::AnyOf(testing::HasSubstr("faster"), testing::HasSubstr("10 ms"))));
}

TEST(VerdictText, WhatWasNotComparedIsNotUnchanged) {
  Verification check{.outputs = {{"same", 100}, {"words", 100}}, .sqnr_db = 100};
  EXPECT_EQ(headline(0, 0, check, true), "outputs unchanged");
  check.outputs[1].compared = false;
  EXPECT_EQ(headline(0, 0, check, true), "100.0 dB SQNR, 1 output NOT compared");
  check.outputs[0].compared = false;
  EXPECT_EQ(headline(0, 0, check, true), "outputs NOT compared");
}

}  // namespace
}  // namespace octile
