#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "kernels/targets.h"
// targets.h of the kernels comes first.
#include <hwy/targets.h>

namespace octile {

/// Runs a test once for each instruction set that is compiled in and that this machine has.
class EachTarget : public testing::TestWithParam<std::int64_t> {
 public:
  static auto targets() { return testing::ValuesIn(hwy::SupportedAndGeneratedTargets()); }
  static std::string name(const testing::TestParamInfo<std::int64_t>& info) { return hwy::TargetName(info.param); }

 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::vector<float> normal_values(std::size_t count, float mean = 0) {
    std::normal_distribution<float> normal(mean);
    std::vector<float> values(count);
    for (float& value : values) value = normal(random);
    return values;
  }

  std::mt19937 random{1};
};

/// Around the sizes of vectors and chunks.
inline constexpr std::size_t kAwkwardSizes[] = {0, 1, 3, 4, 15, 16, 17, 33, 1023, 1024, 1025, 5000};

}  // namespace octile
