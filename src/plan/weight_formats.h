#pragma once

// The weight-only modes: which weights are stored in few bits, and how.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "plan/choices.h"
#include "plan/weight_matrix.h"

namespace octile {

struct StorageFormat {
  int bits = 8;
  Granularity granularity = Granularity::channel;
  std::size_t block = 0;
  bool symmetric = true;

  bool operator==(const StorageFormat&) const = default;
};

/// A constant that is stored once, for all of its readers.
struct StoredWeight {
  std::vector<Use> readers;            ///< a table comes first; a tied head may read a transposed copy of it
  std::optional<WeightMatrix> matrix;  ///< as the first reader has it; absent for convolutions and recurrent cells
  StorageFormat format;
  std::optional<StorageFormat> wider;  ///< what it may be raised to within the size budget
  bool budgeted = false;               ///< a matrix product reads it
};

struct WeightChoices {
  std::vector<StoredWeight> weights;
  Choices choices;  ///< for every node
};

/// `guided` says that samples will steer the rounding, which makes larger blocks the better use of the bits.
WeightChoices choose_weights(const Graph& graph, const Target& target, const Options& options, const Scopes& scopes,
                             bool guided);

/// Over the weights of matrix products, with their scales, zero points and padding. 0 if there are none.
double average_bits(std::span<const StoredWeight> weights);

/// Raises the weights that do most harm for their size to their wider format, while the average stays within
/// `max_bits`. Returns their indices.
std::vector<std::size_t> spend_bits(WeightChoices& chosen, std::span<const double> harms, double max_bits);

/// The size budget of weights4 if none is given.
inline constexpr double kDefaultMaxBits = 5.5;

bool is_recurrent_cell(const Node& node);
/// Whether both weights of the cell are float32 constants.
bool has_plain_cell_weights(const Graph& graph, const Node& cell);

/// One for each node, in the order of execution.
std::vector<Decision> decisions_of(const Graph& graph, const Choices& choices);

}  // namespace octile
