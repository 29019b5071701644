#pragma once

// Carries out a Preprocessing on the host.

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/files.h"
#include "data/images/image.h"
#include "data/images/preprocessing.h"
#include "octile/tensor.h"

namespace octile {

/// An image file, on its way to a model's input. Errors give the cause without the file's name.
class ImageFeed {
 public:
  /// Reads only the header.
  ImageFeed(const std::filesystem::path& path, const Preprocessing& preprocessing);

  ImageSize upright_size() const;
  /// The most that `decode` takes, beside its result.
  std::uint64_t decoding_bytes() const;
  /// To be called once.
  Tensor decode();

 private:
  void drop_pages() const;

  MappedFile file_;
  const Preprocessing& preprocessing_;
  OpenImage image_;
};

/// The most that making the model's input from one image takes, once that is decoded.
std::uint64_t image_input_bytes(const ImageInput& input);

/// Whether the first axis of an array of pixels counts images.
bool is_image_batch(const Shape& shape);
/// The model's input for uint8 RGB, RGBA or grey pixels: one image or a batch, with channels first or last.
Tensor feed_from_pixels(const Tensor& pixels, const Preprocessing& preprocessing, const std::string& subject);

}  // namespace octile
