// The samples that a page shows, with their pictures as PNG files in data URLs.

#include <png.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/fail.h"
#include "judge/fidelity.h"
#include "report/summary_json.h"
#include "verify/grader.h"

namespace octile {
namespace {

constexpr std::size_t kMostBoxesDrawn = 100;

std::string base64(std::span<const std::uint8_t> bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string digits;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - at);
    std::uint32_t group = 0;
    for (std::size_t i = 0; i < count; ++i) group |= std::uint32_t{bytes[at + i]} << (16 - (8 * i));
    for (std::size_t i = 0; i < 4; ++i) digits += i <= count ? kDigits[(group >> (18 - (6 * i))) & 63U] : '=';
  }
  return digits;
}

/// Red, green, blue and opacity for each class. Class 0 is clear, and neighbouring classes get unlike colours.
std::array<std::uint8_t, 1024> class_colours() {
  std::array<std::uint8_t, 1024> colours{};
  for (std::size_t label = 1; label < 256; ++label) {
    colours[4 * label] = static_cast<std::uint8_t>(131 + (label * 109));
    colours[(4 * label) + 1] = static_cast<std::uint8_t>(label * 79);
    colours[(4 * label) + 2] = static_cast<std::uint8_t>(label * 163);
    colours[(4 * label) + 3] = 150;
  }
  return colours;
}

/// Of a picture, or of a mask, which has no axis for channels. Null for an undefined tensor.
Json png_url(const Tensor& pixels) {
  if (!pixels.defined()) return {};
  const Shape& shape = pixels.shape();
  const std::array colours = class_colours();
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(shape[1]),
                  .height = static_cast<png_uint_32>(shape[0])};
  image.format = shape.size() == 2 ? PNG_FORMAT_RGBA_COLORMAP : shape[2] == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  image.colormap_entries = shape.size() == 2 ? 256 : 0;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<std::uint8_t> file(size);
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.bytes().data(), 0, colours.data()) == 0)
    fail_internal("a picture of the report cannot be encoded: {}", static_cast<const char*>(image.message));
  return "data:image/png;base64," + base64(std::span(file).first(size));
}

Json answer_json(const Answer& answer) {
  Json boxes = Json::array();
  for (const Answer::Box& box : std::span(answer.boxes).first(std::min(answer.boxes.size(), kMostBoxesDrawn)))
    boxes.push_back(
        {{"sides", {box.left, box.top, box.right, box.bottom}}, {"score", box.score}, {"label", box.label}});
  const auto choice_json = [](const Answer::Choice& choice) {
    return Json{{"label", choice.label}, {"probability", choice.probability}};
  };
  return {{"boxes", std::move(boxes)},
          {"classes", array_of(answer.classes, choice_json)},
          {"mask", png_url(answer.mask)},
          {"image", png_url(answer.image)},
          {"text", answer.text}};
}

}  // namespace

Json changed_sample_json(const ChangedSample& sample) {
  return {{"label", sample.label},
          {"db", decibels(1, sample.loss)},
          {"picture", png_url(sample.picture)},
          {"float", answer_json(sample.floats)},
          {"quantized", answer_json(sample.quantized)}};
}

}  // namespace octile
