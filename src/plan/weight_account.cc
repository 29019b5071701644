#include "plan/weight_account.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "graph/convert.h"
#include "plan/float_weights.h"
#include "plan/metadata.h"
#include "plan/read_back/parts.h"
#include "plan/read_back/read_back.h"

namespace octile {
namespace {

constexpr std::string_view kSmallForm = "small";

/// The scales and zero points, and how many bits the codes have that are packed into bytes.
struct CodeFacts {
  std::set<const std::byte*> scales;
  std::map<const std::byte*, int> bits;
};

CodeFacts code_facts(const Graph& graph) {
  const Reading reading = read_model(graph, BlockScales::skip);
  CodeFacts facts;
  for (std::size_t site = 0; site < reading.parts.size(); ++site) {
    const SiteParts& parts = reading.parts[site];
    if (parts.scale.defined()) facts.scales.insert(parts.scale.bytes().data());
    if (parts.codes.defined())
      facts.bits[parts.codes.bytes().data()] =
          bits_of(reading.plan.quantizers[reading.plan.sites[site].quantizer].type);
  }
  return facts;
}

}  // namespace

std::vector<WeightGroup> account_for_weights(const Graph& quantized) {
  const CodeFacts facts = code_facts(quantized);
  const std::optional<std::map<std::string, std::string>> reasons = stored_weight_reasons(quantized);
  std::vector<std::pair<Tensor, std::string>> constants;
  for (ValueId id = 0; id < static_cast<ValueId>(quantized.value_limit()); ++id) {
    const Value& value = quantized.value(id);
    const Node* maker = quantized.producer(id);
    const Tensor tensor = maker != nullptr && maker->is("Constant") ? maker->get<Tensor>("value") : value.constant;
    if (tensor.defined() && (!value.uses().empty() || value.is_output())) constants.emplace_back(tensor, value.name());
  }
  std::ranges::stable_sort(constants, std::greater(), [](const auto& each) { return each.first.size(); });

  std::map<std::pair<std::string, std::string>, WeightGroup> groups;
  for (const auto& [tensor, name] : constants) {
    const auto packed = facts.bits.find(tensor.bytes().data());
    const int bits = packed != facts.bits.end() ? packed->second : bits_of(tensor.type());
    const bool is_zero_point = packed == facts.bits.end() && name.find("zero_point") != std::string::npos;
    std::string form(kSmallForm), reason;
    if (is_large_constant(tensor) && !facts.scales.contains(tensor.bytes().data()) && !is_zero_point && bits > 0)
      form = bits <= 8 ? text("{} bits", bits) : std::string(name_of(tensor.type()));
    const std::string own_name = bits_of(tensor.type()) == 16 ? name_before_quantizing(name, true) : name;
    if (form != kSmallForm && bits > 8) {
      reason = !reasons                      ? "the model records no reason"
               : reasons->contains(own_name) ? reasons->at(own_name)
               : is_float(tensor.type())     ? "they are too small a share of the float nodes' weights to matter"
                                             : "they are whole numbers, or a quantizer's codes, that need the bits";
    }
    WeightGroup& group = groups.try_emplace({form, reason}, WeightGroup{.form = form, .reason = reason}).first->second;
    group.bytes += tensor.bytes().size();
    group.weights += bits > 0 ? tensor.bytes().size() * 8 / static_cast<std::size_t>(bits) : 0;
    if (!reason.empty()) group.names.push_back(own_name);
  }
  std::vector<WeightGroup> account;
  account.reserve(groups.size());
  for (auto& entry : groups) account.push_back(std::move(entry.second));
  std::ranges::stable_sort(account, std::greater(), &WeightGroup::bytes);
  return account;
}

LayerCounts count_layers(std::span<const Decision> decisions) {
  LayerCounts counts;
  for (const Decision& decision : decisions) {
    if (!decision.layer) continue;
    const bool is_float = decision.precision == Precision::floating && !decision.reason.ends_with(kStoredIn8Bits);
    ++(is_integer(decision.precision) ? counts.integer : is_float ? counts.floating : counts.weights_only);
  }
  return counts;
}

double wide_share(const std::vector<WeightGroup>& account) {
  double wide = 0, all = 0;
  for (const WeightGroup& group : account) {
    if (group.form != kSmallForm) all += static_cast<double>(group.weights);
    if (!group.reason.empty()) wide += static_cast<double>(group.weights);
  }
  return all > 0 ? wide / all : 0;
}

}  // namespace octile
