#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstdio>  // jpeglib.h needs it first
#include <memory>
#include <vector>

#include "data/images/image.h"

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace octile {
namespace {

/// A reduced image keeps this many pixels for each one wanted, so that the resize still decides the sharpness.
constexpr double kLeastOversampling = 1.5;
constexpr int kMostReduction = 8;

/// libjpeg reports errors by a callback that must not return. `call` turns that into an exception.
class JpegDecoder {
 public:
  JpegDecoder() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = [](j_common_ptr common, int level) {
      // Like other readers, put up with small faults, but not with missing data.
      if (level < 0 && common->err->msg_code == JWRN_JPEG_EOF) give_up(common);
    };
    progress_.progress_monitor = [](j_common_ptr common) {
      if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number <= kMostJpegScans) return;
      common->err->msg_code = JERR_BAD_SCAN_SCRIPT;
      common->err->msg_parm.i[0] = kMostJpegScans;
      give_up(common);
    };
    call([&] { jpeg_create_decompress(&info); });
    info.progress = &progress_;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info); }

  /// `step` must hold nothing that has a destructor.
  template <typename Step>
  void call(Step step) {
    if (setjmp(escape_) != 0) fail_input("it cannot be decoded as JPEG ({})", static_cast<const char*>(message_));
    step();
  }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] static void give_up(j_common_ptr common) {
    auto* self = static_cast<JpegDecoder*>(common->client_data);
    common->err->format_message(common, self->message_);
    std::longjmp(self->escape_, 1);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  char message_[JMSG_LENGTH_MAX] = {};
};

int orientation_of(const jpeg_decompress_struct& info) {
  for (jpeg_saved_marker_ptr marker = info.marker_list; marker != nullptr; marker = marker->next) {
    const Bytes bytes = std::as_bytes(std::span(marker->data, marker->data_length));
    if (as_text(bytes).starts_with("Exif")) return exif_orientation(bytes);
  }
  return 1;
}

/// Only the bilinear filter gives much the same from a reduced image.
int reduction_for(const ImageWindow& window) {
  if (window.filter != ResizeFilter::bilinear) return 1;
  const double spare = std::min(window.height / window.size.height, window.width / window.size.width);
  int reduction = 1;
  while (reduction < kMostReduction && spare >= 2 * reduction * kLeastOversampling) reduction *= 2;
  return reduction;
}

struct Extent {
  JDIMENSION first = 0, count = 0;
};

/// The decoded pixels that one side of a window needs, with room for the resize filter and for chroma upsampling.
Extent extent_of(double start, double length, int wanted, ResizeFilter filter, int reduction, JDIMENSION limit) {
  const double margin = filter_reach(filter, length / wanted / reduction) + 2;
  const auto first = static_cast<JDIMENSION>(std::max(start / reduction - margin, 0.0));
  const auto end = static_cast<JDIMENSION>(std::min<double>(std::ceil((start + length) / reduction + margin), limit));
  return {first, end - first};
}

/// JPEG files hold their inks inverted.
void rgb_from_cmyk(const std::vector<std::uint8_t>& inks, std::uint8_t* out) {
  for (std::size_t at = 0; at < inks.size(); at += 4) {
    for (std::size_t c = 0; c < 3; ++c) *out++ = static_cast<std::uint8_t>((inks[at + c] * inks[at + 3] + 127) / 255);
  }
}

RowReader jpeg_row_reader(const std::shared_ptr<JpegDecoder>& decoder) {
  const bool cmyk = decoder->info.out_color_space == JCS_CMYK;
  std::vector<std::uint8_t> inks(cmyk ? std::size_t{decoder->info.output_width} * 4 : 0);
  return [decoder, cmyk, inks = std::move(inks)](std::uint8_t* out) mutable {
    JSAMPROW row = cmyk ? inks.data() : out;
    decoder->call([&] { jpeg_read_scanlines(&decoder->info, &row, 1); });
    if (cmyk) rgb_from_cmyk(inks, out);
  };
}

/// An image of several scans, such as a progressive one, is held whole, at two bytes for each coefficient.
std::uint64_t coefficient_bytes(const jpeg_decompress_struct& info) {
  std::uint64_t blocks = 0;
  for (const jpeg_component_info& component : std::span(info.comp_info, info.num_components)) {
    blocks += std::uint64_t{component.width_in_blocks} * component.height_in_blocks;
  }
  return blocks * sizeof(JBLOCK);
}

ImageRows jpeg_rows(const std::shared_ptr<JpegDecoder>& decoder, ImageSize size, const ImageWindow& window) {
  jpeg_decompress_struct& info = decoder->info;
  if (info.num_components != 1 && info.num_components != 4) info.out_color_space = JCS_RGB;
  info.scale_num = 1;
  info.scale_denom = static_cast<unsigned>(reduction_for(window));
  decoder->call([&] { jpeg_start_decompress(&info); });
  // A lossless JPEG ignores the request to reduce, and cannot be cropped. Only it has no quantization tables.
  const bool lossless = info.comp_info[0].quant_table == nullptr;
  const bool reduced = info.output_width < info.image_width || info.output_height < info.image_height;
  const int reduction = reduced ? static_cast<int>(info.scale_denom) : 1;

  const ImageWindow part = lossless ? ImageWindow::whole(size) : window;
  const Extent rows = extent_of(part.top, part.height, part.size.height, part.filter, reduction, info.output_height);
  Extent columns = extent_of(part.left, part.width, part.size.width, part.filter, reduction, info.output_width);
  decoder->call([&] {
    if (columns.count < info.output_width) jpeg_crop_scanline(&info, &columns.first, &columns.count);
    if (rows.first > 0) jpeg_skip_scanlines(&info, rows.first);
  });
  return {.size = {static_cast<int>(rows.count), static_cast<int>(info.output_width)},
          .channels = info.num_components == 1 ? 1 : 3,
          .next = jpeg_row_reader(decoder),
          .reduction = reduction,
          .top = static_cast<int>(rows.first),
          .left = static_cast<int>(columns.first)};
}

}  // namespace

OpenImage open_jpeg(Bytes file) {
  const auto decoder = std::make_shared<JpegDecoder>();
  jpeg_decompress_struct& info = decoder->info;
  bool held_whole = false;
  decoder->call([&] {
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&info, TRUE);
    held_whole = jpeg_has_multiple_scans(&info) != FALSE;
  });
  if (info.data_precision != 8) fail_input("it is a {}-bit JPEG. Save it with 8 bits", info.data_precision);
  const ImageSize size = Image::checked_size(info.image_height, info.image_width);
  return {size, orientation_of(info), held_whole ? file.size() + coefficient_bytes(info) : 0,
          [=](const ImageWindow& window) { return jpeg_rows(decoder, size, window); }};
}

}  // namespace octile
