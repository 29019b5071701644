#include "base/text.h"

#include <gmock/gmock.h>

namespace octile {
namespace {

using testing::ElementsAre;

TEST(Text, SizesRoundIntoTheNextUnit) {
  EXPECT_EQ(size_text(999), "999 B");
  EXPECT_EQ(size_text(1000), "1.0 kB");
  EXPECT_EQ(size_text(99'960), "100 kB");
  EXPECT_EQ(size_text(999'600), "1.0 MB");
  EXPECT_EQ(size_text(11'700'000), "11.7 MB");
  EXPECT_EQ(size_text(5'000'000'000'000'000), "5000 TB");
}

TEST(Text, ListsAndCounts) {
  const std::vector<std::string> names = {"a", "b", "c"};
  EXPECT_EQ(listed({}), "none");
  EXPECT_EQ(listed(names), "'a', 'b', 'c'");
  EXPECT_EQ(listed(names, 1), "'a' and 2 more");
  EXPECT_EQ(counted(1, "layer"), "1 layer");
  EXPECT_EQ(counted(0, "layer"), "0 layers");
  EXPECT_EQ(shape_text(std::vector<std::int64_t>{1, -1, 3}), "[1, -1, 3]");
}

TEST(Text, LowerCaseLeavesUtf8Alone) { EXPECT_EQ(lower_case("É.JPEG"), "É.jpeg"); }

TEST(Text, NearestNamesForgiveTyposAndModuleSpelling) {
  const std::vector<std::string> nodes = {"/fc/Gemm", "/layer2/0/conv1/Conv", "/layer1/0/conv1/Conv"};
  EXPECT_THAT(nearest_names("/fc/Gem_m", nodes, 1), ElementsAre("/fc/Gemm"));
  EXPECT_THAT(nearest_names("Layer1.0", nodes, 1), ElementsAre("/layer1/0/conv1/Conv"));
  EXPECT_EQ(nearest_names("", nodes, 9).size(), nodes.size());
  EXPECT_TRUE(nearest_names("x", {}).empty());
}

}  // namespace
}  // namespace octile
