#include "data/images/feed.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "base/platform/system.h"
#include "base/text.h"
#include "data/images/image.h"
#include "graph/convert.h"
#include "kernels/image_resize.h"

namespace octile {
namespace {

/// What an EXIF orientation means: the stored image, flipped like this and then transposed, is upright.
struct Turn {
  explicit Turn(int orientation)
      : transposed(orientation >= 5),
        flip_rows(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7),
        flip_columns(orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) {}

  ImageSize applied_to(ImageSize size) const { return transposed ? ImageSize{size.width, size.height} : size; }

  bool transposed, flip_rows, flip_columns;
};

/// The image is resized as it is stored and turned afterwards, when it is small.
struct Framing {
  Framing(ImageSize stored, int orientation, const Preprocessing& preprocessing)
      : turn(preprocessing.ignore_exif ? 1 : orientation),
        placement(place_image(turn.applied_to(stored), preprocessing)) {
    const ImageSize resized = turn.applied_to(placement.resized), visible = turn.applied_to(placement.visible);
    ImageSize corner = turn.applied_to({placement.crop_top, placement.crop_left});
    if (turn.flip_rows) corner.height = resized.height - visible.height - corner.height;
    if (turn.flip_columns) corner.width = resized.width - visible.width - corner.width;
    const double down = 1.0 * stored.height / resized.height, across = 1.0 * stored.width / resized.width;
    window = {corner.height * down, corner.width * across, visible.height * down, visible.width * across, visible,
              preprocessing.filter};
  }

  Turn turn;
  ImagePlacement placement;
  ImageWindow window;
};

/// Reads every row, so that a file which is cut short is noticed.
Tensor resized(const ImageRows& image, const Framing& framing) {
  const ImageWindow& window = framing.window;
  const double step = image.reduction;
  const ResizeAxis rows{image.size.height, window.top / step - image.top, window.height / step, window.size.height,
                        framing.turn.flip_rows};
  const ResizeAxis columns{image.size.width, window.left / step - image.left, window.width / step, window.size.width,
                           framing.turn.flip_columns};
  const auto unchanged = [](const ResizeAxis& axis) {
    return axis.wanted == axis.available && axis.length == axis.wanted && axis.start == 0;
  };
  Image result = Image::allocate(rows.wanted, columns.wanted, image.channels);
  if (unchanged(rows) && unchanged(columns)) {
    for (int y = 0; y < rows.wanted; ++y) image.next(result.row(y));
    return result.pixels;
  }
  int read = 0;
  const RowReader next = [&](std::uint8_t* row) {
    image.next(row);
    ++read;
  };
  resize_image(next, image.channels, window.filter, rows, columns, result.pixels.writable<std::uint8_t>());
  std::vector<std::uint8_t> unused(static_cast<std::size_t>(image.size.width) * image.channels);
  while (read < image.size.height) next(unused.data());
  return result.pixels;
}

/// By ITU-R BT.601.
Tensor greyed(const Tensor& colour) {
  Tensor grey = Tensor::allocate(DataType::uint8, {colour.shape()[0], colour.shape()[1], 1});
  const std::uint8_t* rgb = colour.values<std::uint8_t>().data();
  for (std::uint8_t& value : grey.writable<std::uint8_t>()) {
    value = static_cast<std::uint8_t>((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
    rgb += 3;
  }
  return grey;
}

/// How one channel lies in a buffer, as seen upright.
struct Plane {
  std::int64_t first = 0, down = 0, across = 0;
};

Plane upright_plane(const Shape& stored, std::int64_t channel, const Turn& turn) {
  Plane plane{channel, stored[1] * stored[2], stored[2]};
  if (turn.flip_rows) plane = {plane.first + (stored[0] - 1) * plane.down, -plane.down, plane.across};
  if (turn.flip_columns) plane = {plane.first + (stored[1] - 1) * plane.across, plane.down, -plane.across};
  if (turn.transposed) std::swap(plane.down, plane.across);
  return plane;
}

Plane input_plane(const ImageInput& input, std::int64_t channel) {
  const std::int64_t width = input.size.width;
  if (input.layout == Layout::nchw) return {channel * input.size.height * width, width, 1};
  return {channel, width * input.channels, input.channels};
}

/// Turns, pads, reorders and normalises in one pass. A pixel has 256 values, so a table does the arithmetic.
template <typename T>
void write_input(const Tensor& pixels, const Framing& framing, const Preprocessing& preprocessing, std::span<T> out) {
  const ImageInput& input = preprocessing.input;
  const ImagePlacement& placement = framing.placement;
  for (int c = 0; c < input.channels; ++c) {
    const auto normalised = [&, at = static_cast<std::size_t>(c)](float pixel) {
      const float value = (pixel * preprocessing.scale - preprocessing.mean[at]) / preprocessing.std[at];
      return static_cast<T>(std::is_integral_v<T> ? std::round(value) : value);
    };
    std::array<T, 256> table{};
    for (std::size_t pixel = 0; pixel < table.size(); ++pixel) table[pixel] = normalised(static_cast<float>(pixel));
    const T padding = normalised(preprocessing.pad_value);
    const int colour = preprocessing.bgr ? 2 - c : c;
    const Plane from = upright_plane(pixels.shape(), pixels.shape()[2] == 1 ? 0 : colour, framing.turn);
    const Plane to = input_plane(input, c);
    for (int y = 0; y < input.size.height; ++y) {
      T* row = out.data() + to.first + y * to.down;
      const int inner_y = y - placement.pad_top;
      const int count = inner_y >= 0 && inner_y < placement.visible.height ? placement.visible.width : 0;
      int x = 0;
      for (; x < placement.pad_left; ++x) row[x * to.across] = padding;
      const std::uint8_t* source = pixels.values<std::uint8_t>().data();
      for (std::int64_t at = from.first + inner_y * from.down; x < placement.pad_left + count; ++x, at += from.across) {
        row[x * to.across] = table[source[at]];
      }
      for (; x < input.size.width; ++x) row[x * to.across] = padding;
    }
  }
}

/// Room for `count` images, as uint8 or float32.
Tensor allocate_batch(const ImageInput& input, std::int64_t count) {
  const auto [height, width] = input.size;
  return Tensor::allocate(input.type == DataType::uint8 ? DataType::uint8 : DataType::float32,
                          input.layout == Layout::nchw ? Shape{count, input.channels, height, width}
                                                       : Shape{count, height, width, input.channels});
}

Tensor finished(const Tensor& batch, const ImageInput& input) {
  const Shape& shape = batch.shape();
  const bool bare = !input.has_batch_axis && shape[0] == 1;
  return converted(bare ? batch.reshaped({shape[1], shape[2], shape[3]}) : batch, input.type);
}

void preprocess_into(Tensor out, const ImageRows& image, const Framing& framing, const Preprocessing& preprocessing) {
  Tensor pixels = resized(image, framing);
  if (pixels.shape()[2] > preprocessing.input.channels) pixels = greyed(pixels);
  if (out.type() == DataType::uint8) {
    write_input(pixels, framing, preprocessing, out.writable<std::uint8_t>());
  } else {
    write_input(pixels, framing, preprocessing, out.writable<float>());
  }
}

bool is_channel_count(std::int64_t size) { return size == 1 || size == 3 || size == 4; }

/// From one row of a batch of rank 4.
Image image_of(const Tensor& row, bool channels_last) {
  const Shape& shape = row.shape();
  const std::int64_t height = shape[channels_last ? 1 : 2], width = shape[channels_last ? 2 : 3];
  const std::int64_t channels = shape[channels_last ? 3 : 1];
  if (channels == 1 || (channels == 3 && channels_last)) {
    return {.pixels = row.reshaped({height, width, channels}), .size = Image::checked_size(height, width)};
  }
  Image image = Image::allocate(height, width, 3);
  const std::uint8_t* from = row.values<std::uint8_t>().data();
  std::uint8_t* to = image.row(0);
  for (std::int64_t i = 0; i < height * width; ++i) {
    for (std::int64_t c = 0; c < 3; ++c) *to++ = from[channels_last ? i * channels + c : c * height * width + i];
  }
  return image;
}

}  // namespace

ImageFeed::ImageFeed(const std::filesystem::path& path, const Preprocessing& preprocessing)
    : file_(path), preprocessing_(preprocessing) {
  if (file_.bytes().size() > kMostImageFileBytes) {
    fail_input("its {} are over the limit of {} for an image", size_text(file_.bytes().size()),
               size_text(kMostImageFileBytes));
  }
  image_ = open_image(file_.bytes(), [this] { drop_pages(); });
}

void ImageFeed::drop_pages() const {
  if (file_.bytes().size() > kResidentFileBytes) platform::release_pages(file_.bytes());
}

ImageSize ImageFeed::upright_size() const {
  return Framing(image_.size, image_.orientation, preprocessing_).turn.applied_to(image_.size);
}

std::uint64_t ImageFeed::decoding_bytes() const {
  constexpr int kDecoderRows = 48;  // a JPEG's row of blocks, with its neighbours
  const ImageWindow window = Framing(image_.size, image_.orientation, preprocessing_).window;
  const int rows = rows_held(window.filter, {image_.size.height, window.top, window.height, window.size.height});
  return image_.held_bytes + std::min<std::uint64_t>(file_.bytes().size(), kResidentFileBytes) +
         3 * pixel_count({rows + kDecoderRows, image_.size.width}) + 3 * pixel_count(window.size);
}

Tensor ImageFeed::decode() {
  const Framing framing(image_.size, image_.orientation, preprocessing_);
  ImageRows rows = std::exchange(image_.start, nullptr)(framing.window);
  const std::uint64_t shares = file_.bytes().size() / kResidentFileBytes + 1;
  const std::uint64_t interval = static_cast<std::uint64_t>(rows.size.height) / shares + 1;
  rows.next = [this, next = std::move(rows.next), interval, read = std::uint64_t{0}](std::uint8_t* row) mutable {
    if (read++ % interval == 0) drop_pages();
    next(row);
  };
  const Tensor batch = allocate_batch(preprocessing_.input, 1);
  preprocess_into(batch, rows, framing, preprocessing_);
  return finished(batch, preprocessing_.input);
}

std::uint64_t image_input_bytes(const ImageInput& input) {
  const int made = input.type == DataType::uint8 ? 1 : 4, wanted = bits_of(input.type) / 8;
  return pixel_count(input.size) * static_cast<std::uint64_t>(input.channels * (made == wanted ? made : made + wanted));
}

bool is_image_batch(const Shape& shape) {
  return shape.size() == 4 || (shape.size() == 3 && !is_channel_count(shape[0]) && !is_channel_count(shape[2]));
}

Tensor feed_from_pixels(const Tensor& pixels, const Preprocessing& preprocessing, const std::string& subject) {
  Shape shape = pixels.shape();
  if (shape.size() == 2 || (shape.size() == 3 && is_image_batch(shape))) shape.push_back(1);
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  if (shape.size() != 4 || pixels.size() == 0 || (!is_channel_count(shape[1]) && !is_channel_count(shape[3]))) {
    fail_input("{} has shape {}, which is not an image. Give height x width x channels, with 1, 3 or 4 channels",
               subject, shape_text(pixels.shape()));
  }
  const bool channels_last = is_channel_count(shape[3]) && !(shape[1] == 3 && shape[3] != 3);
  const Tensor images = pixels.reshaped(shape), batch = allocate_batch(preprocessing.input, shape[0]);
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    const ImageRows rows = rows_of_image(image_of(images.rows(i, 1), channels_last));
    preprocess_into(batch.rows(i, 1), rows, Framing(rows.size, 1, preprocessing), preprocessing);
  }
  return finished(batch, preprocessing.input);
}

}  // namespace octile
