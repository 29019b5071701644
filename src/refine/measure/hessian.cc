#include "refine/measure/hessian.h"

#include <algorithm>
#include <array>
#include <memory>

#include "kernels/gram.h"
#include "refine/measure/patches.h"

namespace octile {
namespace {

/// Blocks of nearly one size. A channel is split only if it alone is wider than a block.
std::vector<Hessian::Block> split(const Layer& layer, std::size_t block, std::size_t unit = 0) {
  if (block >= layer.width()) return {{0, layer.width()}};
  block = std::max<std::size_t>(block, 1);
  if (unit == 0) unit = layer.kernel <= block ? layer.kernel : 1;
  const std::size_t units = (layer.width() + unit - 1) / unit, most = block / unit, count = (units + most - 1) / most;
  std::vector<Hessian::Block> blocks(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t first = i * units / count, last = (i + 1) * units / count;
    blocks[i] = {first * unit, std::min(last * unit, layer.width()) - (first * unit)};
  }
  return blocks;
}

std::size_t widest(const std::vector<Hessian::Block>& blocks) {
  return std::ranges::max(blocks, {}, &Hessian::Block::size).size;
}

}  // namespace

Hessian::Hessian(const Layer& layer, std::size_t block, std::size_t unit)
    : layer_(layer),
      blocks_(split(layer, block, unit)),
      starts_{0},
      origins_(layer.groups * layer.width()),
      sums_(origins_.size()) {
  for (const Block& one : blocks_) starts_.push_back(starts_.back() + Triangle::floats(one.size));
  products_.resize(layer.groups * starts_.back());
}

std::size_t Hessian::bytes(const Layer& layer, std::size_t block) {
  std::size_t floats = 3 * layer.width();
  for (const Block& one : split(layer, block)) floats += Triangle::floats(one.size);
  return layer.groups * floats * sizeof(float);
}

std::size_t Hessian::rows() const { return rows_; }

void Hessian::add(const Node& node, std::span<const float> input, std::span<const std::int64_t> shape,
                  std::size_t positions, std::uint64_t seed) {
  Patches patches(layer_, node, input, shape, positions, seed);
  static_assert(Patches::kBatch <= kMostGramRows);
  const auto panels = std::make_unique_for_overwrite<CodedPanel[]>((widest(blocks_) + kPanel - 1) / kPanel);
  while (patches.next()) {
    for (std::size_t group = 0; group < layer_.groups; ++group) {
      for (std::size_t block = 0; block < blocks_.size(); ++block) add_block(patches, group, block, panels.get());
    }
    rows_ += patches.size();
  }
}

void Hessian::add_block(const Patches& patches, std::size_t group, std::size_t block, CodedPanel* panels) {
  const Triangle products{&products_[start_of(group, block)], blocks_[block].size};
  const std::size_t rows = patches.size();
  std::array<float, Patches::kBatch * kPanel> panel;  // NOLINT(*-member-init): each gather fills it
  for (std::size_t first = 0; first < products.size; first += kPanel) {
    const std::size_t columns = products.columns(first), stride = products.stride(first);
    const std::size_t column = (group * layer_.width()) + blocks_[block].first + first;
    patches.gather(column, columns, panel.data());
    for (std::size_t i = 0; rows_ == 0 && i < columns; ++i) {
      double sum = 0;
      for (std::size_t row = 0; row < rows; ++row) sum += panel[(row * stride) + i];
      origins_[column + i] = static_cast<float>(sum / static_cast<double>(rows));
    }
    std::array<float, kPanel> origins{}, sums{};
    std::copy_n(&origins_[column], columns, origins.begin());
    CodedPanel& coded = panels[first / kPanel];
    encode_centred(panel.data(), rows, stride, origins.data(), sums.data(), coded);
    for (std::size_t i = 0; i < columns; ++i) sums_[column + i] += sums[i];
    for (std::size_t top = 0; top <= first; top += kPanel)
      add_gram(&products.at(top, first), panels[top / kPanel], products.columns(top), coded);
  }
}

std::vector<float> Hessian::means() const {
  std::vector<float> means = origins_;
  for (std::size_t i = 0; rows_ > 0 && i < means.size(); ++i) {
    means[i] = static_cast<float>(origins_[i] + (sums_[i] / static_cast<double>(rows_)));
  }
  return means;
}

std::vector<float> Hessian::variances() const {
  std::vector<float> variances(origins_.size());
  const auto rows = static_cast<double>(std::max<std::size_t>(rows_, 1));
  for (std::size_t group = 0, column = 0; group < layer_.groups; ++group) {
    for (std::size_t block = 0; block < blocks_.size(); ++block) {
      const TriangleOf<const float> products{&products_[start_of(group, block)], blocks_[block].size};
      for (std::size_t i = 0; i < products.size; ++i, ++column) {
        const double shift = sums_[column] / rows;
        variances[column] = static_cast<float>(std::max((products.at(i, i) / rows) - (shift * shift), 0.0));
      }
    }
  }
  return variances;
}

void Hessian::covariance(std::size_t group, std::size_t block, std::span<const std::size_t> order, Triangle out) const {
  const TriangleOf<const float> products{&products_[start_of(group, block)], blocks_[block].size};
  const double* sums = &sums_[(group * layer_.width()) + blocks_[block].first];
  const double share = 1 / static_cast<double>(std::max<std::size_t>(rows_, 1));
  std::vector<float> row_entries(out.size);
  std::fill_n(out.data, Triangle::floats(out.size), 0.0F);
  for (std::size_t row = 0; row < out.size; ++row) {
    // The whole row is unfolded first, which keeps the shuffle within the nearest cache.
    const std::size_t source = order[row], own = source / kPanel * kPanel, own_stride = products.stride(own);
    const float* above = &products.at(0, source);
    for (std::size_t i = 0; i < own; ++i) row_entries[i] = above[i * own_stride];
    for (std::size_t first = own; first < out.size; first += kPanel) {
      std::copy_n(&products.at(source, first), products.columns(first), &row_entries[first]);
    }
    const double shift = sums[source] * share;
    for (std::size_t first = row / kPanel * kPanel; first < out.size; first += kPanel) {
      float* entries = &out.at(row, first);
      for (std::size_t i = 0, columns = out.columns(first); i < columns; ++i) {
        const std::size_t other = order[first + i];
        entries[i] = static_cast<float>((row_entries[other] - (shift * sums[other])) * share);
      }
    }
  }
}

}  // namespace octile
