#include "data/rebatch.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "graph/convert.h"

namespace octile {
namespace {

/// Below this, a batch costs little memory and runs faster whole.
constexpr std::size_t kLeastValuesToSplit = 1 << 15;

std::int64_t rows_of(const ModelInputs& inputs, const Sample& sample) {
  return sample.at(inputs.lead()->name).shape().front();
}

bool follows_batch(const FedInput& input, const Tensor& tensor, std::int64_t rows) {
  return input.batched && tensor.shape().front() == rows;
}

bool fits(const ModelInputs& inputs, const Sample& sample) {
  return std::ranges::all_of(inputs.fed(),
                             [&](const FedInput* input) { return input->fits(sample.at(input->name).shape()); });
}

/// Images are independent of each other, unless another input's open sizes may refer to the batch.
bool is_large_image_batch(const ModelInputs& inputs, const Sample& sample) {
  const Tensor& lead = sample.at(inputs.lead()->name);
  const bool images = lead.shape().size() >= 4 && (is_float(lead.type()) || lead.type() == DataType::uint8);
  if (!images || lead.shape().front() == 1 || lead.size() < kLeastValuesToSplit) return false;
  return std::ranges::all_of(inputs.fed(), [&](const FedInput* input) {
    if (follows_batch(*input, sample.at(input->name), lead.shape().front())) {
      const std::string& symbol = input->shape->front().symbol;
      return symbol.empty() || std::ranges::count(*input->shape, symbol, &Dimension::symbol) == 1;
    }
    return input->shape && std::ranges::all_of(*input->shape, &Dimension::known);
  });
}

Sample slice(const ModelInputs& inputs, const Sample& sample, std::int64_t first, std::int64_t count) {
  Sample part = sample;
  for (const FedInput* input : inputs.fed()) {
    Tensor& tensor = part.at(input->name);
    if (follows_batch(*input, tensor, rows_of(inputs, sample))) tensor = tensor.rows(first, count);
  }
  return part;
}

void require_one_batch_size(const ModelInputs& inputs, const Sample& sample, const std::string& label) {
  for (const FedInput* input : inputs.fed()) {
    const Tensor& tensor = sample.at(input->name);
    if (follows_batch(*input, tensor, rows_of(inputs, sample)) || input->fits(tensor.shape())) continue;
    fail_input("{}: '{}' is {}, but '{}' has a batch of {}. Give every input the same batch size", label, input->name,
               shape_text(tensor.shape()), inputs.lead()->name, rows_of(inputs, sample));
  }
}

/// Single rows can share a batch if they have the same shapes and agree on the inputs that are not batched.
using Kind = std::vector<std::pair<Shape, std::string>>;

Kind kind_of(const ModelInputs& inputs, const Sample& row) {
  Kind kind;
  for (const FedInput* input : inputs.fed()) {
    const Tensor& tensor = row.at(input->name);
    const std::size_t shared = follows_batch(*input, tensor, 1) ? 0 : tensor.bytes().size();
    kind.emplace_back(tensor.shape(), std::string(reinterpret_cast<const char*>(tensor.bytes().data()), shared));
  }
  return kind;
}

Sample joined_rows(const ModelInputs& inputs, const std::vector<Sample>& rows, std::size_t first) {
  const auto batch = static_cast<std::size_t>(inputs.fixed_batch());
  Sample feed = rows[first];
  for (const FedInput* input : inputs.fed()) {
    Tensor& tensor = feed.at(input->name);
    if (!follows_batch(*input, tensor, 1)) continue;
    Shape shape = tensor.shape();
    shape.front() = inputs.fixed_batch();
    tensor = Tensor::allocate(tensor.type(), shape);
    auto out = tensor.writable_bytes().begin();
    for (std::size_t i = first; i < first + batch; ++i) {
      out = std::ranges::copy(rows[i % rows.size()].at(input->name).bytes(), out).out;
    }
  }
  return feed;
}

}  // namespace

std::size_t samples_in_group(const ModelInputs& inputs, const std::vector<Sample>& example) {
  const std::int64_t batch = inputs.fixed_batch();
  if (batch <= 1) return 1;
  std::int64_t rows = example.empty() ? 1 : 0;  // an unreadable file is taken for a single
  for (const Sample& sample : example) rows += rows_of(inputs, sample);
  return static_cast<std::size_t>(batch / std::gcd(batch, rows));
}

std::vector<Sample> rebatched(const ModelInputs& inputs, std::vector<Sample> samples, const std::string& label) {
  if (inputs.lead() == nullptr) return samples;
  const std::int64_t batch = std::max<std::int64_t>(inputs.fixed_batch(), 1);
  std::vector<Sample> feeds;
  std::map<Kind, std::vector<Sample>> spare_rows;
  for (Sample& sample : samples) {
    if (fits(inputs, sample) && (inputs.fixed_batch() > 0 || !is_large_image_batch(inputs, sample))) {
      feeds.push_back(std::move(sample));
      continue;
    }
    require_one_batch_size(inputs, sample, label);
    const std::int64_t rows = rows_of(inputs, sample);
    std::int64_t first = 0;
    for (; first + batch <= rows; first += batch) feeds.push_back(slice(inputs, sample, first, batch));
    for (; first < rows; ++first) {
      Sample row = slice(inputs, sample, first, 1);
      spare_rows[kind_of(inputs, row)].push_back(std::move(row));
    }
  }
  for (const auto& [kind, rows] : spare_rows) {
    for (std::size_t first = 0; first < rows.size(); first += static_cast<std::size_t>(batch)) {
      feeds.push_back(joined_rows(inputs, rows, first));
    }
  }
  return feeds;
}

}  // namespace octile
