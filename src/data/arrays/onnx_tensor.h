#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "octile/tensor.h"

namespace octile {

struct OnnxTensorFile {
  std::string name;  ///< often empty, or not the input's
  Tensor tensor;
};

/// A serialised TensorProto, as in ONNX's test_data_set folders. Errors give the cause without the file's name.
OnnxTensorFile read_onnx_tensor(const std::filesystem::path& file);

/// The N of a file called input_N.pb.
std::optional<std::size_t> onnx_input_number(const std::filesystem::path& file);

}  // namespace octile
