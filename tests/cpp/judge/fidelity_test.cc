#include "judge/fidelity.h"

#include <gtest/gtest.h>

#include "support/models.h"

namespace octile {
namespace {

TEST(CompareParts, SumsEachPartWhateverTheLengthOfItsRuns) {
  const std::vector<OutputPart> parts = {{"boxes", 1, 0, 4}, {"objectness", 1, 4, 1}, {"classes", 1, 5, 3}};
  // Rows of 8 values, of half and just over half of what is gathered at a time, and of more than all of it.
  for (const Shape& shape : {Shape{1100, 8, 1}, Shape{5, 8, 256}, Shape{3, 8, 257}, Shape{2, 8, 600}}) {
    const Tensor reference = random_tensor(shape, 1), measured = random_tensor(shape, 2);
    std::vector<ErrorSums> expected(parts.size());
    for (std::size_t at = 0; at < reference.size(); ++at) {
      const std::size_t column = at / shape[2] % shape[1];
      const double exact = reference.values<float>()[at], gap = exact - measured.values<float>()[at];
      expected[column < 4 ? 0 : column == 4 ? 1 : 2] += {.signal = exact * exact, .noise = gap * gap};
    }
    const std::vector<ErrorSums> sums = compare_parts(parts, reference, measured);
    ASSERT_EQ(sums.size(), parts.size());
    for (std::size_t part = 0; part < parts.size(); ++part) {
      EXPECT_NEAR(sums[part].signal, expected[part].signal, 1e-6);
      EXPECT_NEAR(sums[part].noise, expected[part].noise, 1e-6);
    }
  }
}

}  // namespace
}  // namespace octile
