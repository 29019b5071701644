#include "feed/stored_feeds.h"

#include "graph/convert.h"
#include "graph/spill.h"

namespace octile {

std::set<std::string> constant_inputs_of(const ModelInputs& inputs) {
  std::set<std::string> names;
  for (const FedInput& input : inputs.all()) {
    if (input.constant.defined()) names.insert(input.name);
  }
  return names;
}

Sample put_aside(Sample feed) {
  for (auto& entry : feed) entry.second = spilled(entry.second);
  return feed;
}

Sample taken_back(Sample feed) {
  for (auto& [name, tensor] : feed) {
    if (tensor.origin() == nullptr) continue;
    const Tensor mapped = tensor;
    tensor = Tensor::copy_of(mapped.type(), mapped.shape(), mapped.bytes());
    release_mapped(mapped);
  }
  return feed;
}

Data data_of(std::vector<Sample> feeds, const std::set<std::string>& constants) {
  for (Sample& feed : feeds) std::erase_if(feed, [&](const auto& entry) { return constants.contains(entry.first); });
  const auto all = std::make_shared<const std::vector<Sample>>(std::move(feeds));
  const auto read = [all, next = std::size_t{0}]() mutable {
    return next < all->size() ? std::optional(taken_back((*all)[next++])) : std::nullopt;
  };
  return Data(read, all->size());
}

}  // namespace octile
