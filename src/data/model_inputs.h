#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "octile/inputs.h"
#include "octile/options.h"

namespace octile {

/// What one input of a model takes.
struct FedInput {
  std::string name;
  DataType type = DataType::undefined;
  std::optional<Dimensions> shape;  ///< a declared size of 0 counts as open
  bool batched = false;             ///< its first axis is the model's batch axis
  Tensor constant;                  ///< the values that `options.input` gives it, flat

  /// Whether `sizes` has the input's rank, and its fixed sizes from `first_axis` on.
  bool fits(std::span<const std::int64_t> sizes, std::size_t first_axis = 0) const;
  /// "float32 [batch, 3, 224, 224]"
  std::string description() const;
};

/// A model's inputs, and the constants that the options give to some.
class ModelInputs {
 public:
  ModelInputs(const Graph& model, const Options& options);

  const std::vector<FedInput>& all() const { return inputs_; }
  bool has(const std::string& name) const;
  /// Those that the data must supply.
  std::vector<const FedInput*> fed() const;
  /// The input that a sample's key stands for. Throws, naming `label`, if there is none.
  const FedInput& keyed(const std::string& key, const std::string& label) const;
  /// The first fed input with a batch axis. Null if there is none.
  const FedInput* lead() const;
  /// 0 when the batch size is open, or when there is no batch axis.
  std::int64_t fixed_batch() const;
  /// "'x' (float32 [1, 3]), 'w' (float32 [])"
  std::string description() const;

  /// Adds the constant inputs, with open sizes as the rest of the feed has them.
  void add_constants(Sample& feed) const;

 private:
  void set_constant(const std::string& setting);
  Shape constant_shape(const FedInput& input, const Sample& feed) const;
  std::string advice_for(const std::string& unknown) const;

  std::vector<FedInput> inputs_;
};

}  // namespace octile
