// The fuzzers' entry points under a short, seeded run of mutations. It finds most in a sanitizer build.

#include <random>

#include "data/fixtures.h"

#define OCTILE_FUZZERS_IN_TEST
// NOLINTBEGIN(bugprone-suspicious-include)
#include "../../fuzz/bmp_fuzzer.cc"
#include "../../fuzz/exif_fuzzer.cc"
#include "../../fuzz/image_fuzzer.cc"
#include "../../fuzz/list_fuzzer.cc"
#include "../../fuzz/npy_fuzzer.cc"
#include "../../fuzz/npz_fuzzer.cc"
// NOLINTEND(bugprone-suspicious-include)

namespace octile {
namespace {

constexpr int kRounds = 2000;

void mutate(std::string& file, std::mt19937& random) {
  const std::size_t at = random() % file.size();
  const std::uint64_t kind = random() % 8;
  if (kind == 0) {
    file.resize(at + 1);
  } else if (kind == 1) {
    file.insert(at, std::to_string(random()));
  } else if (kind == 2) {
    file.replace(at, 4, 4, random() % 2 == 0 ? '\xff' : '\0');
  } else {
    file[at] = static_cast<char>(random());
  }
}

void run(void (*target)(fuzz::Input), const std::vector<std::string>& seeds) {
  std::mt19937 random(1);
  for (const std::string& seed : seeds) {
    ASSERT_TRUE(fuzz::accepts(target, bytes_of(seed)));
    int accepted = 0;
    for (int round = 0; round < kRounds; ++round) {
      std::string file = seed;
      for (int i = 0; i <= round % 3; ++i) mutate(file, random);
      const std::vector<char> exact(file.begin(), file.end());  // no spare bytes to hide an overrun
      accepted += static_cast<int>(fuzz::accepts(target, std::as_bytes(std::span(exact))));
    }
    EXPECT_GT(accepted, 0);
    EXPECT_LT(accepted, kRounds);
  }
}

TEST(Mutations, Npy) { run(fuzz::npy, {npy(counting({2, 3})), npy({2, 2, 2}, "0123456789abcdef", ">u2", true)}); }

TEST(Mutations, Npz) {
  const Sample arrays{{"x", counting({4, 8})}, {"w", counting({})}};
  run(fuzz::npz, {npz(arrays), npz(arrays, true)});
}

TEST(Mutations, Exif) { run(fuzz::exif, {exif(6), "Exif" + little(0, 2) + exif(3)}); }

TEST(Mutations, Bmp) {
  const std::string palette(16, 'p'), runs("\3\1\0\0\0\2\1\0\0\3\2\0\1\0\0\1", 16);
  run(fuzz::bmp, {bmp(counting({3, 2, 3}, 0, DataType::uint8)), bmp(2, 5, 8, 1, palette, runs),
                  bmp(2, 5, 4, 2, palette, runs), bmp(2, 9, 1, 0, palette, runs), bmp(2, 3, 16, 3, palette, runs)});
}

TEST(Mutations, OtherImages) {
  const std::string gif("GIF89a\1\0\1\0\x80\0\0\xff\xff\xff\0\0\0!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;", 43);
  std::string tiff = "II*" + little(0, 1) + little(12, 4) + "abcd" + little(6, 2);
  for (const auto& [tag, value] : {std::pair{256, 2}, {257, 2}, {258, 8}, {262, 1}, {273, 8}, {279, 4}}) {
    tiff += little(tag, 2) + little(3, 2) + little(1, 4) + little(value, 4);
  }
  run(fuzz::image, {"P6 2 1 255\nabcdef", "P2\n# note\n2 1\n300\n7 299", "P4 9 1\nab", gif, tiff + little(0, 4)});
}

TEST(Mutations, List) {
  run(fuzz::list, {"\xef\xbb\xbf# note\r\n\"a b.png\",3\r\nc\\d.png 4\n", std::string("\xff\xfe.\0p\0n\0g\0", 10),
                   R"({"files": ["a.png", ["b.png", 1]]})", "x:=a.png y:='b.png'\n['c.png', 'd.png']"});
}

}  // namespace
}  // namespace octile
