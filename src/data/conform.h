#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/images/preprocessing.h"
#include "data/memory.h"
#include "data/model_inputs.h"

namespace octile {

/// How an array of a stack is shared out among the samples.
enum class Stacking {
  shared,  ///< each sample gets all of it
  rows,    ///< its first axis is the batch axis
  outer,   ///< its first axis is an extra one
};

struct ArrayOutline {
  std::string key;
  Shape shape;
  DataType type = DataType::undefined;
};

/// Whether an array of any name may feed a model that has one input.
enum class Renaming { allowed, refused };

struct StackLayout {
  std::int64_t samples = 1;
  std::vector<Stacking> arrays;
};

/// One row of a stacked array, as its sample holds it.
Tensor unstacked(const Tensor& row, Stacking stacking);

/// Turns samples as users give them into what a model takes, or says why it cannot. `label` names the sample in
/// messages. Safe to use from many threads.
class Conformer {
 public:
  /// `image_files` says that the data is encoded images rather than arrays.
  Conformer(const Graph& model, const Options& options, bool image_files);

  const ModelInputs& inputs() const { return inputs_; }
  const SampleRoom& room() const { return room_; }
  /// Of image files.
  const Preprocessing& preprocessing() const;

  /// The key under which each array feeds the model. Nothing for one that is left over, such as labels.
  std::vector<std::optional<std::string>> keys_for(const std::vector<ArrayOutline>& arrays, Renaming renaming,
                                                   const std::string& label) const;
  /// Whether the array has an input's name, or the form of the only input.
  bool suits_an_input(const ArrayOutline& array) const;
  /// Throws if the array is neither a sample of its input nor a stack of them.
  void require_shape(const ArrayOutline& array, const std::string& label) const;
  StackLayout stack_layout(const std::vector<ArrayOutline>& arrays, const std::string& label) const;

  /// Samples with every fed input, in its type, and in its shape but for the batch size.
  std::vector<Sample> from_arrays(const Sample& given, const std::string& label) const;
  /// Rebatches such samples and adds the constant inputs.
  std::vector<Sample> feeds(std::vector<Sample> samples, const std::string& label) const;

 private:
  bool takes_pixels(const FedInput& input) const { return images_ && images_->input.name == input.name; }
  bool has_form_of(const FedInput& input, const ArrayOutline& array) const;
  Stacking stacking_of(const ArrayOutline& array, const std::string& label) const;
  Sample from_one_sample(const Sample& given, const std::string& label) const;
  Tensor conformed(const FedInput& input, const Tensor& given, const std::string& label) const;

  ModelInputs inputs_;
  SampleRoom room_;
  std::optional<Preprocessing> images_;
  std::string image_flags_;
};

}  // namespace octile
