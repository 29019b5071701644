#include "data/arrays/onnx_tensor.h"

#include <charconv>

#include "base/fail.h"
#include "base/text.h"
#include "base/text_file.h"
#include "data/limits.h"
#include "io/fields.h"
#include "io/read_tensor.h"
#include "io/wire.h"

namespace octile {

OnnxTensorFile read_onnx_tensor(const std::filesystem::path& file) {
  RunFiles none;
  ModelFiles files(ModelSource::from_bytes(read_bytes(file, "it", kMostArrayBytes)), none);
  const std::string_view message = files.model().bytes;
  try {
    if (wire::find(message, field::tensor::kLocation).integer == 1) {
      fail_input("it keeps its values in another file. Save it with numpy.save");
    }
    const Tensor tensor = TensorReader(files).dense(message);
    if (tensor.defined()) return {std::string(wire::find(message, field::tensor::kName).bytes), tensor};
  } catch (const wire::Malformed& error) {
    fail_input("it is not an ONNX tensor, or is damaged ({})", error.what());
  }
  fail_input("it is not an ONNX tensor of numbers");
}

std::optional<std::size_t> onnx_input_number(const std::filesystem::path& file) {
  constexpr std::string_view kStart = "input_";
  const std::string name = utf8(file.stem());
  if (!name.starts_with(kStart)) return std::nullopt;
  std::size_t number = 0;
  const auto [end, failure] = std::from_chars(name.data() + kStart.size(), name.data() + name.size(), number);
  return failure == std::errc() && end == name.data() + name.size() ? std::optional(number) : std::nullopt;
}

}  // namespace octile
