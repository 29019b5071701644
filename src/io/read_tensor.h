#pragma once

#include <cstdint>
#include <string_view>

#include "io/model_files.h"
#include "octile/tensor.h"

namespace octile {

/// Turns the tensor messages of one model into tensors. The messages must lie in the model's own bytes.
class TensorReader {
 public:
  explicit TensorReader(ModelFiles& files) : files_(files) {}

  /// Undefined for strings and for types that octile does not know, which can only be carried along.
  Tensor dense(std::string_view message);
  /// Made dense.
  Tensor sparse(std::string_view message);

 private:
  ModelFiles& files_;
  std::uint64_t densified_bytes_ = 0;
};

}  // namespace octile
