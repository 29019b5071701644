#include "data/content.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "base/text.h"
#include "data/arrays/npy.h"
#include "data/arrays/zip.h"
#include "data/images/image.h"

namespace octile {
namespace {

std::string start_of_file(const std::filesystem::path& file) {
  std::string start(32, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start;
}

}  // namespace

Content content_by_ending(std::string_view ending) {
  const auto among = [lower = lower_case(ending)](std::initializer_list<std::string_view> endings) {
    return std::ranges::find(endings, lower) != endings.end();
  };
  if (among({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"})) {
    return Content::image;
  }
  if (among({".npy", ".npz"})) return Content::array;
  if (among({".pb"})) return Content::onnx_tensor;
  if (among({".bin", ".raw"})) return Content::raw_tensor;
  return among({".heic", ".heif", ".avif", ".jxl"}) ? Content::unsupported_image : Content::other;
}

Content content_of(const std::filesystem::path& file) {
  const Content named = content_by_ending(utf8(file.extension()));
  if (named == Content::image || named == Content::array) return named;
  const std::string start = start_of_file(file);
  const Bytes bytes = std::as_bytes(std::span(start));
  if (is_image(bytes)) return Content::image;
  if (is_npy(bytes)) return Content::array;
  return is_zip(bytes) ? Content::archive : named;
}

std::string start_of_text(const std::filesystem::path& file, std::size_t bytes) {
  std::string start(bytes, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  std::erase(start, '\0');
  return start;
}

void refuse_lfs_pointer(const std::filesystem::path& file) {
  if (!start_of_file(file).starts_with("version https://git-lfs")) return;
  fail_input("it is a Git LFS pointer, not the file itself. Run 'git lfs pull'");
}

}  // namespace octile
