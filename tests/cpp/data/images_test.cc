#include <cstdio>  // jpeglib.h needs it first
#include <cstdlib>

// clang-format off
#include <jpeglib.h>
// clang-format on

#include "data/fixtures.h"
#include "data/images/image.h"

namespace octile {
namespace {

using testing::FloatNear;
using testing::Pointwise;

Tensor flat(std::int64_t height, std::int64_t width, std::uint8_t red, std::uint8_t green = 0, std::uint8_t blue = 0) {
  std::vector<std::uint8_t> values;
  for (std::int64_t i = 0; i < height * width; ++i) values.insert(values.end(), {red, green, blue});
  return Tensor::of({height, width, 3}, values);
}

Graph colour_model(std::int64_t height = 1, std::int64_t width = 1) {
  return model_taking({{"x", fixed({1, 3, height, width})}});
}

/// Red rises downwards and green to the right.
std::string gradient_jpeg(unsigned height, unsigned width, int orientation) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &buffer, &size);
  info.image_height = height;
  info.image_width = width;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 95, TRUE);
  jpeg_start_compress(&info, TRUE);
  const std::string block = "Exif" + little(0, 2) + exif(orientation);
  jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(block.data()), block.size());
  std::vector<JSAMPLE> row(std::size_t{3} * width);
  for (unsigned y = 0; y < height; ++y) {
    for (std::size_t x = 0; x < width; ++x) row[3 * x] = 256 * y / height, row[3 * x + 1] = 256 * x / width;
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&info, &start, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<const char*>(buffer), size);
  std::free(buffer);
  return file;
}

class Images : public DataTest {
 protected:
  void SetUp() override { options.preprocess = "raw"; }
  std::vector<float> values(const Data& data, const Graph& model) {
    return to_floats(feeds(data, model).at(0).at("x"));
  }
};

TEST_F(Images, FoldersAreTakenAsTheyAre) {
  put("a/1.BMP", bmp(flat(2, 2, 1)));
  put(u8"b/größe 猫.jpg", bmp(flat(2, 2, 2)));
  put("b/c/no_ending", bmp(flat(2, 2, 3)));
  for (const char* hidden : {".DS_Store", "a/._1.BMP", ".cache/2.bmp", "__MACOSX/3.bmp"})
    put(hidden, bmp(flat(2, 2, 9)));
  put("labels.txt", "BMW and other cars, one on each line");
  put("z.jpg", gradient_jpeg(64, 64, 1).substr(0, 700));
  put("scan.heic", "ftyp");
  std::filesystem::create_directory_symlink(root(), root() / "b/loop");
  EXPECT_THAT(firsts(root(), colour_model()), ElementsAre(1, 3, 2));
  EXPECT_THAT(monitor.warnings(), ElementsAre(HasSubstr("scan.heic"), HasSubstr("z.jpg")));
  put("empty/readme.txt", "nothing");
  EXPECT_THAT(refusal(root() / "empty", colour_model()), HasSubstr("no samples"));
  EXPECT_THAT(refusal(root() / "absent", colour_model()), HasSubstr("absent"));
}

TEST_F(Images, AListMayBeWrittenInManyWays) {
  put("set/a.bmp", bmp(flat(1, 1, 1)));
  put(u8"set/é, b.bmp", bmp(flat(1, 1, 2)));
  const std::u16string wide = u"\ufeffset/é, b.bmp\r\nset/a.bmp\r\n";
  for (const std::string& list : std::vector<std::string>{
           "set/é, b.bmp\nset/a.bmp", "\xef\xbb\xbf# photos\r\n\r\n set/é, b.bmp \r\nset\\a.bmp\r\n",
           "\"set/é, b.bmp\",7\n'set/a.bmp';8\n", "set/é, b.bmp 7\rset/a.bmp\ttabby cat\r",
           "7\tset/é, b.bmp\n8,set/a.bmp,caf\xe9", std::string(as_text(std::as_bytes(std::span(wide))))}) {
    EXPECT_THAT(firsts(put("list.txt", list), colour_model()), ElementsAre(2, 1)) << list;
  }
  EXPECT_THAT(monitor.warnings(), IsEmpty());
  EXPECT_THAT(firsts(put("list.txt", "gone.bmp\nset/a.bmp"), colour_model()), ElementsAre(1));
  EXPECT_THAT(monitor.warnings(), ElementsAre(HasSubstr("gone.bmp")));
  EXPECT_THAT(refusal(put("list.txt", "a.bmp"), colour_model()), HasSubstr("relative to the list"));
}

TEST_F(Images, ValuesFollowPresetsAndOverrides) {
  const Data file = put("a.bmp", bmp(flat(5, 7, 255, 102, 0)));
  options.preprocess = "imagenet";
  EXPECT_THAT(values(file, colour_model()), Pointwise(FloatNear(1e-4), {2.2489F, -0.25F, -1.8044F}));
  options.bgr = true;
  EXPECT_THAT(values(file, colour_model()), Pointwise(FloatNear(1e-4), {-1.8044F, -0.25F, 2.2489F}));
  options.mean = {0, 0.4, 0.5};
  options.std = {0.5};
  EXPECT_THAT(values(file, colour_model()), Pointwise(FloatNear(1e-4), {0.0F, 0.0F, 1.0F}));
  EXPECT_EQ(describe_preprocessing(options), "--preprocess imagenet --bgr --mean 0,0.4,0.5 --std 0.5");
}

TEST_F(Images, TheModelDecidesLayoutChannelsAndType) {
  const Data file = put("a.bmp", bmp(flat(4, 4, 200, 100, 0)));
  EXPECT_THAT(values(file, model_taking({{"x", fixed({1, 1, 1, 2})}})), ElementsAre(118, 118));
  EXPECT_THAT(values(file, model_taking({{"x", fixed({3, 1, 2}), DataType::float16}})),
              ElementsAre(200, 200, 100, 100, 0, 0));
  options = {.input = {"w=0.5"}, .image_size = ImageSize{1, 2}};
  const Sample feed = feeds(file, model_taking({{"x", fixed({-1, -1, -1, 3}), DataType::uint8}, {"w", {}}})).at(0);
  EXPECT_THAT(feed.at("x").values<std::uint8_t>(), ElementsAre(200, 100, 0, 200, 100, 0));
  EXPECT_THAT(feed.at("w").values<float>(), ElementsAre(0.5));
}

TEST_F(Images, CropsAndLetterboxesAreCentred) {
  const Graph model = model_taking({{"x", fixed({1, 1, 2, 2})}});
  options.resize = 2;
  EXPECT_THAT(values(put("a.npy", npy(counting({2, 6}, 0, DataType::uint8))), model), ElementsAre(2, 3, 8, 9));
  options = {.letterbox = true, .pad_value = 114};
  EXPECT_THAT(
      values(put("b.npy", npy(counting({1, 2}, 5, DataType::uint8))), model_taking({{"x", fixed({1, 1, 3, 2})}})),
      ElementsAre(114, 114, 5, 6, 114, 114));
}

TEST_F(Images, YoloxPadsBelowAndRoundsDown) {
  options.preprocess = "yolox";
  const std::vector<float> all = values(put("a.bmp", bmp(flat(9, 10, 1, 2, 3))), colour_model(2, 2));
  EXPECT_THAT(all, ElementsAre(3, 3, 114, 114, 2, 2, 114, 114, 1, 1, 114, 114));
}

TEST_F(Images, YoloCornerPadsBelowInRgbFromZeroToOne) {
  options.preprocess = "yolo_corner";
  const std::vector<float> all = values(put("a.bmp", bmp(flat(9, 10, 255, 0, 0))), colour_model(2, 2));
  EXPECT_FLOAT_EQ(all[0], 1);
  EXPECT_FLOAT_EQ(all[2], 114.0F / 255);
}

TEST_F(Images, ShrinkingAveragesEveryPixel) {
  std::vector<std::uint8_t> stripes(std::size_t{90} * 90);
  for (std::size_t i = 0; i < stripes.size(); i += 3) stripes[i] = 240;
  const Data data(std::vector<Sample>{{{"x", Tensor::of({90, 90}, stripes)}}});
  EXPECT_THAT(values(data, model_taking({{"x", fixed({1, 1, 10, 10})}})), testing::Each(FloatNear(80, 7)));
}

TEST_F(Images, PixelArraysGoTheWayOfImages) {
  const Tensor batch = counting({2, 2, 5, 3}, 0, DataType::uint8);
  EXPECT_THAT(firsts(put("a.npy", npy(batch)), colour_model(2, 5)), ElementsAre(0, 30));
  EXPECT_EQ(values(put("b.npy", npy(batch.rows(0, 1))), colour_model(2, 5)),
            values(put("c.bmp", bmp(batch.rows(0, 1).reshaped({2, 5, 3}))), colour_model(2, 5)));
  EXPECT_EQ(values(put("d.npy", npy(batch.reshaped({2, 3, 2, 5}))), colour_model(2, 5)), to_floats(counting({30})));
}

TEST_F(Images, SmallBatchesOfPixelsAreJoinedForAFixedBatch) {
  const auto two = [](float first) { return Sample{{"x", counting({2, 1, 1, 1}, first, DataType::uint8)}}; };
  EXPECT_THAT(values(Data(std::vector{two(1), two(3)}), model_taking({{"x", fixed({4, 1, 1, 1})}})),
              ElementsAre(1, 2, 3, 4));
}

TEST_F(Images, ExifTurnsTheImageUnlessIgnored) {
  // Whether red and green are high in the upright image's top left and top right corners.
  const std::vector<std::vector<bool>> corners{{0, 0, 0, 1}, {0, 1, 0, 0}, {1, 1, 1, 0}, {1, 0, 1, 1},
                                               {0, 0, 1, 0}, {1, 0, 0, 0}, {1, 1, 0, 1}, {0, 1, 1, 1}};
  const auto corners_of = [&](int orientation) {
    const auto x = values(put("a.jpg", gradient_jpeg(32, 48, orientation)), colour_model(2, 2));
    return std::vector<bool>{x[0] > 128, x[4] > 128, x[1] > 128, x[5] > 128};
  };
  for (int orientation = 1; orientation <= 8; ++orientation)
    EXPECT_EQ(corners_of(orientation), corners[orientation - 1]) << orientation;
  options.ignore_exif = true;
  EXPECT_EQ(corners_of(6), corners[0]);
}

TEST_F(Images, ReducedAndCroppedJpegDecodingMatchesTheWhole) {
  options.resize = 40;
  for (const unsigned width : {50, 131, 333, 1001}) {
    const std::string file = gradient_jpeg(width * 2 / 3, width, 1);
    const auto whole = values(put("a.bmp", bmp(decode_image(bytes_of(file)).pixels)), colour_model(24, 16));
    EXPECT_THAT(values(put("a.jpg", file), colour_model(24, 16)), Pointwise(FloatNear(2.5), whole)) << width;
  }
}

TEST(Bmp, RunsAndBitFieldsAreDecoded) {
  const std::string palette = little(0, 4) + little(0x0a0000, 4) + little(0x140000, 4);
  const auto reds = [](const std::string& file) {
    const std::vector<float> rgb = to_floats(decode_image(bytes_of(file)).pixels);
    std::vector<float> red;
    for (std::size_t i = 0; i < rgb.size(); i += 3) red.push_back(rgb[i]);
    return red;
  };
  EXPECT_THAT(reds(bmp(2, 3, 8, 1, palette, std::string("\3\1\0\0\0\3\2\0\1\0\0\1", 12))),
              ElementsAre(10, 10, 10, 20, 0, 10));
  EXPECT_THAT(reds(bmp(1, 4, 4, 2, palette, std::string("\0\2\1\0\3\x12\0\1", 8))), ElementsAre(0, 10, 20, 10));
  EXPECT_THAT(reds(bmp(1, 2, 16, 3, little(0xf800, 4) + little(0x7e0, 4) + little(0x1f, 4), little(0x07fff800, 4))),
              ElementsAre(255, 0));
}

TEST_F(Images, OversizedImagesAreRefusedByName) {
  put("vast.bmp", bmp(40'000, 40'000, 24, 0, "", ""));
  EXPECT_THAT(refusal(root(), colour_model()), AllOf(HasSubstr("vast.bmp"), HasSubstr("over the limit")));
}

TEST_F(Images, OptionsThatCannotWorkAreErrors) {
  const Data file = put("a.bmp", bmp(flat(2, 2, 1)));
  const auto refused = [&](const Options& tried, const Graph& model = colour_model(8, 8)) {
    options = tried;
    return refusal(file, model);
  };
  EXPECT_THAT(refused({}), AllOf(HasSubstr("imagenet"), HasSubstr("--mean")));
  EXPECT_THAT(refused({.preprocess = "imagnet"}), HasSubstr("Choose from imagenet"));
  EXPECT_THAT(refused({.mean = {0.485, 0.456, 0.406}}), HasSubstr("--scale 1"));
  EXPECT_THAT(refused({.preprocess = "imagenet", .mean = {124}}), HasSubstr("--scale 1"));
  EXPECT_THAT(refused({.mean = {1, 2}}), HasSubstr("3 channels"));
  EXPECT_THAT(refused({.resize = 4}), HasSubstr("--resize 4"));
  EXPECT_THAT(refused({.preprocess = "unit", .pad_value = 3}), HasSubstr("--letterbox"));
  EXPECT_THAT(refused({.preprocess = "unit", .image_size = ImageSize{4, 4}}), HasSubstr("contradicts"));
  EXPECT_THAT(refused({.preprocess = "unit"}, colour_model(-1, -1)), HasSubstr("--image-size"));
  EXPECT_THAT(refused({.preprocess = "unit"}, model_taking({{"x", fixed({1, 8, 8, 3}), DataType::uint8}})),
              HasSubstr("as they are"));
  EXPECT_THAT(refused({.preprocess = "unit"}, model_taking({{"x", fixed({1, 3, 8, 8})}, {"w", {}}})),
              HasSubstr("--input w=VALUE"));
}

}  // namespace
}  // namespace octile
