#include "options/check.h"

#include "options/config.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::HasSubstr;

Options options_of(const std::string& members) { return parse_config("{" + members + "}", "").options; }

TEST(OptionsCheck, RefusesWhatConflictsOrHasNoEffect) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"("percentile": 99.9)", "without --method percentile"},
      {R"("method": "percentile", "percentile": 0.999)", "over 50"},
      {R"("block_size": 32)", "--block-size has no effect with --mode auto"},
      {R"("mode": "weights4", "block_size": 48)", "16, 32, 64"},
      {R"("mode": "dynamic", "symmetric_weights": true)", "--symmetric-weights has no effect"},
      {R"("mode": "weights8", "max_bits": 6)", "use --mode weights4"},
      {R"("mode": "weights4", "max_bits": 4)", "over 4"},
      {R"("mode": "weights4", "per_tensor_weights": true)", "blocks"},
      {R"("mode": "weights8", "full_range_weights": true)", "nothing saturates"},
      {R"("mode": "dynamic", "method": "mse")", "--method has no effect with --mode dynamic"},
      {R"("mode": "weights4", "activations": "int16")", "--activations has no effect"},
      {R"("mode": "dynamic", "stats": "a")", "--stats has no effect"},
      {R"("format": "qoperator", "activations": "fp8")", "must be int8"},
      {R"("activations": "fp8", "integer_io": true)", "conflicts"},
      {R"("pad_value": 114)", "without --letterbox"},
      {R"("letterbox": true, "resize": 256)", "choose one"},
      {R"("input_size": 224)", "without --bake-preprocessing"},
      {R"("image_size": [0, 5])", "--image-size must be from 1"},
      {R"("mean": "0,5")", "one number, or three"},
      {R"("std": [1, 0, 1])", "--std must be over 0"},
      {R"("scale": 0)", "other than 0"},
      {R"("labels": "labels.txt")", "without --max-drop"},
      {R"("no_verify": true, "min_sqnr": 20)", "--min-sqnr needs the check"},
      {R"("no_verify": true, "min_speedup": 2)", "--min-speedup needs the check"},
      {R"("effort": "quick", "without": "rounding")", "already skips"},
      {R"("resume": true)", "needs --checkpoint"},
      {R"("mode": "weights4", "effort": "quick", "checkpoint": "a")", "calibrates nothing"},
      {R"("mode": "static", "block_size": 32, "overrides": "a,precision=weights8")", "--block-size has no effect"},
      {R"("symmetric_weights": true, "overrides": "a,precision=weights8")", "--symmetric-weights has no effect"},
      {R"("mode": "weights4", "max_bits": 5, "without": "repair")", "the budget of repair"},
      {R"("mode": "weights8", "effort": "quick", "provider": "CUDA")", "calibrates nothing"},
      {R"("stats": "a", "provider": "CUDA")", "--provider has no effect with --stats"},
      {R"("stats": "a", "checkpoint": "b")", "--checkpoint has no effect with --stats"},
      {R"("task": "detect", "no_verify": true, "effort": "quick")", "nothing is judged"},
      {R"("sample_timeout": 0)", "--sample-timeout must be over 0"},
      {R"("samples": 0)", "at least 1"},
      {R"("threads": 0)", "--threads must be"},
      {R"("input": "w")", "NAME=VALUE"},
      {R"("shard": "0/2")", "--shard has no effect on 'quantize'"},
      {R"("exclude_between": {"firsts": "a"})", "one last node"},
      {R"("overrides": {"nodes": "a"})", "changes nothing"},
      {R"("overrides": {"precision": "int8"})", "names no nodes"},
      {R"("overrides": "a,range=6:0")", "below its high end"},
      {R"("overrides": "a,precision=float,method=mse")", "no fixed range"},
      {R"("mode": "dynamic", "overrides": "a,range=0:1")", "no fixed range"},
  };
  for (const auto& [members, message] : cases) {
    const Options options = options_of(members);
    EXPECT_THAT(error_of([&] { check_options(options, Command::quantize); }), HasSubstr(message)) << members;
  }
}

TEST(OptionsCheck, AcceptsWhatAnOverrideMakesEffective) {
  for (const char* members : {"", R"("percentile": 99.9, "overrides": "a,method=percentile")",
                              R"("block_size": 32, "overrides": "a,precision=weights4")",
                              R"("mode": "dynamic", "method": "mse", "overrides": "a,precision=int8")",
                              R"("overrides": "glob:/head/*,precision=int16,method=minmax,range=0:6")",
                              R"("effort": "quick", "without": "bias_correction")"}) {
    EXPECT_NO_THROW(check_options(options_of(members), Command::quantize)) << members;
  }
}

TEST(OptionsCheck, AMetricNeedsADropAndRepair) {
  Options options;
  options.metric = [](const std::filesystem::path&) { return 1.0; };
  const auto check = [&] { check_options(options, Command::quantize); };
  EXPECT_THAT(error_of(check), HasSubstr("needs max_drop"));
  options.max_drop = 0;
  EXPECT_NO_THROW(check());
  options.quantize_all = true;
  EXPECT_THAT(error_of(check), HasSubstr("steers repair"));
}

TEST(OptionsCheck, KnowsEachCommandsOptions) {
  EXPECT_NO_THROW(check_options(options_of(R"("shard": "7/8")"), Command::calibrate));
  EXPECT_THAT(error_of([] { check_options(options_of(R"("shard": "8/8")"), Command::calibrate); }),
              HasSubstr("counts from 0"));
  EXPECT_THAT(error_of([] { check_options(options_of(R"("method": "mse")"), Command::calibrate); }),
              HasSubstr("--method has no effect on 'calibrate'"));
}

TEST(OptionsCheck, ImageOptionsNeedDataOrBaking) {
  const Options images = options_of(R"("mean": 0.5)");
  EXPECT_NO_THROW(check_options_for_data(images, true));
  EXPECT_THAT(error_of([&] { check_options_for_data(images, false); }), HasSubstr("--mean has no effect without"));
  EXPECT_NO_THROW(check_options_for_data(options_of(R"("mean": 0.5, "bake_preprocessing": "nhwc")"), false));
  EXPECT_THAT(error_of([] { check_options_for_data(options_of(R"("samples": 8)"), false); }), HasSubstr("--samples"));
  for (const char* members : {R"("resize_filter": "bicubic")", R"("labels": "a.txt")"}) {
    EXPECT_THAT(error_of([&] { check_options_for_data(options_of(members), false); }), HasSubstr("without --data"));
  }
}

}  // namespace
}  // namespace octile
