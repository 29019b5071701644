// The public checks of one output, which programs call before a long run.

#include <array>

#include "base/files.h"
#include "octile/html.h"
#include "octile/statistics.h"
#include "support/errors.h"
#include "support/models.h"

namespace octile {
namespace {

using testing::HasSubstr;

TEST(CheckOutput, KnowsTheModelsExternalDataAndTheOptionsFiles) {
  const TemporaryFolder folder;
  const std::filesystem::path model = folder.path() / "m.onnx", ranges = folder.path() / "ranges";
  Monitor monitor;
  write_onnx(text_model(13, "g (float[1, 64] x, float[64, 64] w_a) => (float[1, 64] y) { y = MatMul(x, w_a) }"), model,
             monitor, /*most_bytes=*/0);
  write_file(ranges, "a table");
  const Options options{.ranges = ranges};
  for (const std::filesystem::path& taken : {model, folder.path() / "m.onnx.data", ranges}) {
    EXPECT_THAT(error_of([&] { check_output(taken, model, options); }), HasSubstr("would be lost"));
    EXPECT_THAT(error_of([&] { check_writable(taken, std::array{taken}); }), HasSubstr("would be lost"));
  }
  const std::filesystem::path fresh = folder.path() / "fresh";
  check_output(fresh, model, options);
  check_side_output("--html", fresh, std::array{model, std::filesystem::path()});
  EXPECT_THAT(error_of([&] { check_side_output("--html", fresh, std::array{fresh}); }), HasSubstr("would be lost"));
  EXPECT_FALSE(std::filesystem::exists(fresh));
}

}  // namespace
}  // namespace octile
