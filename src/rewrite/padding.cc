// Integer convolutions have fast kernels only for channel counts that fill their vectors. The extra channels copy
// real ones, and the convolutions that read them have zeros there.

#include <algorithm>
#include <utility>

#include "graph/operators.h"
#include "rewrite/channel_set.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

constexpr std::size_t kDepthwiseStep = 16;
constexpr std::size_t kOutputStep = 8;
constexpr std::size_t kInputStep = 4;
// An aligned depthwise kernel is about twice as fast, and a dense one gains less.
constexpr double kMostDepthwiseGrowth = 2;
constexpr double kMostDenseGrowth = 1.34;
// With a multiple of 4 the float kernels are at their best already, and a layer that stays float only loses.
constexpr double kMostBlockedGrowth = 1.15;
// With fewer channels, cutting the padding off again costs more than a dense layer gains.
constexpr std::size_t kLeastToCut = 24;

class Padder {
 public:
  explicit Padder(Rewriting& model) : model_(model), graph_(model.graph), set_of_(graph_.value_limit(), -1) {}

  bool run() {
    for (const NodeId id : model_.candidates()) find_set(graph_.node(id).output());
    takes_any_order_.resize(sets_.size());
    for (std::size_t index = sets_.size(); index-- > 0;) takes_any_order_[index] = takes_any_order(index);
    bool changed = false;
    for (std::size_t index = 0; index < sets_.size(); ++index) changed |= pad(index);
    return changed;
  }

 private:
  struct Padded {
    ValueId value = kNone;
    ChannelOrder order;
  };

  void find_set(ValueId value) {
    if (set_of_[value] >= 0 || channel_count(graph_, value) < 2) return;
    for (const ValueId member : sets_.emplace_back(channel_set(model_, value)).values)
      set_of_[member] = std::ssize(sets_) - 1;
  }

  bool joins_channels(NodeId id) const {
    const Node* node = model_.changeable(id, "Concat");
    return node != nullptr && axis_of(graph_, *node, 0) == 1 && channel_count(graph_, node->output()) > 0 &&
           std::ranges::all_of(node->inputs(), [&](ValueId input) { return channel_count(graph_, input) > 0; });
  }

  /// Whether the use is a Concat that takes the value with its padding. A Concat's set is padded after its inputs'.
  bool is_handed_on(std::size_t index, Use use) const {
    const ValueId joined = graph_.node(use.node).output();
    if (!joins_channels(use.node) || joined >= std::ssize(set_of_)) return false;
    const std::ptrdiff_t next = set_of_[joined];
    return next > static_cast<std::ptrdiff_t>(index) && takes_any_order_[next];
  }

  /// Whether the use is a Slice whose channels stay where they are when more are added after them.
  bool takes_real_channels(const ChannelSet& set, Use use) const {
    const auto strides = model_.may_change(use.node) ? strides_of(graph_, graph_.node(use.node)) : std::nullopt;
    return strides && std::ranges::any_of(*strides, [&](const Stride& each) {
             return each.axis == 1 && each.step > 0 && each.start >= 0 && each.end >= 0 &&
                    std::cmp_less_equal(each.end, set.channels);
           });
  }

  /// Whether the set's only entry is a Concat, and nothing needs its channels as they are.
  bool takes_any_order(std::size_t index) const {
    const ChannelSet& set = sets_[index];
    return set.entries.size() == 1 && joins_channels(graph_.value(set.entries[0]).producer()) && !set.has_output &&
           std::ranges::all_of(set.exits, [&](Use use) { return is_handed_on(index, use); });
  }

  bool has_positions(const ChannelSet& set) const {
    return !std::ranges::all_of(set.values, [&](ValueId id) { return is_one_for_each_channel(graph_.value(id)); });
  }

  /// The multiple that is worth padding `channels` to, or 1.
  std::size_t step_for(const ChannelSet& set, std::size_t channels, bool needs_cut) const {
    const bool depthwise = std::ranges::any_of(set.inner, [&](NodeId id) { return graph_.node(id).is("Conv"); });
    const auto any_conv = [&](const std::vector<NodeId>& layers) {
      return std::ranges::any_of(layers, [&](NodeId id) { return graph_.node(id).is("Conv"); });
    };
    const std::size_t step = depthwise               ? kDepthwiseStep
                             : any_conv(set.writers) ? kOutputStep
                             : any_conv(set.readers) ? kInputStep
                                                     : 1;
    const std::size_t wanted = (channels + step - 1) / step * step;
    const double growth = static_cast<double>(wanted) / static_cast<double>(channels);
    if (!has_positions(set) || (needs_cut && !depthwise && channels < kLeastToCut)) return 1;
    const double most = !depthwise                   ? kMostDenseGrowth
                        : channels % kInputStep == 0 ? kMostBlockedGrowth
                                                     : kMostDepthwiseGrowth;
    return growth <= most ? step : 1;
  }

  /// The order that a Concat's output has once it reads its inputs' padded forms.
  ChannelOrder order_after(const Node& concat) const {
    ChannelOrder order;
    std::size_t offset = 0;
    for (const ValueId input : concat.inputs()) {
      const auto found = padded_.find(input);
      const ChannelOrder part =
          found != padded_.end() ? found->second.order : ChannelOrder::unchanged(channel_count(graph_, input));
      for (const std::size_t from : part.from) order.from.push_back(offset + from);
      order.filler.insert(order.filler.end(), part.filler.begin(), part.filler.end());
      offset += channel_count(graph_, input);
    }
    return order;
  }

  /// Makes the Concat write the padded value. It takes the channels that it lacks from its own first inputs.
  void widen(NodeId concat, ValueId output, std::size_t lacking) {
    const std::size_t inputs = graph_.node(concat).inputs().size();
    for (std::size_t i = 0; i < inputs; ++i) {
      if (const auto found = padded_.find(graph_.node(concat).input(i)); found != padded_.end())
        graph_.set_input(concat, i, found->second.value);
    }
    for (std::size_t i = 0; lacking > 0; ++i) {
      const ValueId source = graph_.node(concat).input(i);
      const std::size_t count = std::min(lacking, channel_count(graph_, source));
      const ValueId filler =
          model_.value_of_channels(graph_.value(output).name() + "_filler", channels_of(source, 0, count));
      model_.add_slice(source, 0, count, filler, names_of(graph_.node(concat)));
      graph_.set_input(concat, inputs + i, filler);
      lacking -= count;
    }
    graph_.set_output(concat, 0, output);
  }

  bool pad(std::size_t index) {
    const ChannelSet& set = sets_[index];
    const bool joined = takes_any_order_[index];
    if (!joined && !set.entries.empty()) return false;
    std::vector<Use> slices, cuts;
    for (const Use use : set.exits) {
      if (!is_handed_on(index, use)) (takes_real_channels(set, use) ? slices : cuts).push_back(use);
    }
    const NodeId concat = joined ? graph_.value(set.entries[0]).producer() : kNone;
    ChannelOrder order = joined ? order_after(graph_.node(concat)) : ChannelOrder::unchanged(set.channels);
    const std::size_t given = order.from.size();
    order.pad_to(step_for(set, given, set.has_output || !cuts.empty()));
    if (order.from.size() == set.channels) return false;

    std::map<ValueId, std::vector<std::string>> makers;
    for (const ValueId old : set.values) makers[old] = names_of(*graph_.producer(old));
    const std::map<ValueId, ValueId> moved = reorder(model_, set, order, "_padded");
    if (joined) widen(concat, moved.at(set.entries[0]), order.from.size() - given);
    for (const Use use : slices) graph_.set_input(use.node, 0, moved.at(graph_.node(use.node).input(0)));
    for (const auto& [old, wider] : moved) {
      padded_[old] = {wider, order};
      const auto reads_it = [&, value = old](Use use) { return graph_.node(use.node).input(use.input) == value; };
      if (graph_.value(old).is_output() || std::ranges::any_of(cuts, reads_it))
        model_.add_slice(wider, 0, set.channels, old, makers[old]);
    }
    return true;
  }

  Rewriting& model_;
  Graph& graph_;
  std::vector<ChannelSet> sets_;        // in the order of their first values
  std::vector<std::ptrdiff_t> set_of_;  // by value
  std::vector<bool> takes_any_order_;   // by set
  std::map<ValueId, Padded> padded_;
};

}  // namespace

bool pad_channels(Rewriting& model) { return Padder(model).run(); }

}  // namespace octile::rewrites
