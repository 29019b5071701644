#include "calibrate/statistics_file.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "base/hash.h"
#include "kernels/moments.h"

namespace octile {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");

constexpr std::string_view kMagic = "OCTSTATS";
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kHeader = kMagic.size() + sizeof(kVersion);
constexpr std::size_t kLongestRun = 255;  // of empty bins; it bounds the memory that a byte of input can claim

class Writer {
 public:
  template <typename T>
  void fixed(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
  void number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
    bytes.push_back(static_cast<char>(value));
  }
  void string(std::string_view value) {
    number(value.size());
    bytes.append(value);
  }

  std::string bytes;
};

class Parser {
 public:
  Parser(std::string_view bytes, const std::string& label) : rest_(bytes), label_(label) {}

  void require(bool sound, std::string_view what) const {
    if (!sound) fail_input("'{}' is damaged: {}. Copy it again, or calibrate again", label_, what);
  }
  bool done() const { return rest_.empty(); }

  std::string_view take(std::size_t size) {
    require(size <= rest_.size(), "it ends early");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <typename T>
  T fixed() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }
  template <typename T>
  std::vector<T> list(std::size_t count) {
    require(count <= rest_.size() / sizeof(T), "it ends early");
    std::vector<T> values(count);
    for (T& value : values) value = fixed<T>();
    return values;
  }
  std::uint64_t number() {
    std::uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = fixed<std::uint8_t>();
      require(shift < 63 || byte <= 1, "a number is too large");
      value |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }
  bool flag() {
    const std::uint64_t value = number();
    require(value <= 1, "a flag is neither 0 nor 1");
    return value == 1;
  }
  /// The length of something whose every entry takes a byte or more.
  std::size_t length() {
    const std::uint64_t value = number();
    require(value <= rest_.size(), "it ends early");
    return value;
  }
  std::string_view string() { return take(length()); }

 private:
  std::string_view rest_;
  const std::string& label_;
};

template <typename Value, typename Write>
void write_map(Writer& out, const std::map<std::string, Value>& entries, Write write) {
  out.number(entries.size());
  for (const auto& [name, value] : entries) {
    out.string(name);
    write(out, value);
  }
}

template <typename Read>
auto read_map(Parser& in, Read read) {
  std::map<std::string, decltype(read(in))> entries;
  for (std::size_t left = in.length(); left > 0; --left) {
    std::string name(in.string());
    in.require(entries.emplace(std::move(name), read(in)).second, "a name comes twice");
  }
  return entries;
}

void write_sketch(Writer& out, const Sketch& sketch) {
  const Sketch::State state = sketch.state();
  out.number(state.histogram ? 1 : 0);
  out.number(state.count);
  out.number(state.census.zeros);
  out.number(state.census.non_finite);
  out.fixed(state.census.low);
  out.fixed(state.census.high);
  for (std::size_t bin = 0; bin < state.counts.size();) {
    out.number(state.counts[bin]);
    if (state.counts[bin++] > 0) continue;
    std::uint8_t run = 0;
    for (; run < kLongestRun && bin < state.counts.size() && state.counts[bin] == 0; ++bin) ++run;
    out.fixed(run);
  }
}

Sketch read_sketch(Parser& in) {
  Sketch::State state{.histogram = in.flag(), .count = in.number()};
  state.census.zeros = in.number();
  state.census.non_finite = in.number();
  state.census.low = in.fixed<float>();
  state.census.high = in.fixed<float>();
  if (state.histogram && state.count > state.census.zeros) state.counts.resize(Sketch::layout_for(state.census).size());
  for (std::size_t bin = 0; bin < state.counts.size(); ++bin) {
    state.counts[bin] = in.number();
    if (state.counts[bin] == 0) bin += in.fixed<std::uint8_t>();
    in.require(bin < state.counts.size(), "a histogram has too many bins");
  }
  std::optional<Sketch> sketch = Sketch::restore(std::move(state));
  in.require(sketch.has_value(), "a histogram contradicts its own totals");
  return std::move(sketch).value_or(Sketch());
}

void write_channels(Writer& out, const ChannelSketch& channels) {
  const ChannelSketch::State& state = channels.state();
  out.fixed<std::int32_t>(state.axis);
  out.number(state.spoilt ? 1 : 0);
  out.number(state.count);
  out.number(state.lows.size());
  const std::vector<Range> extremes = channels.extremes();
  for (const Range& range : extremes) out.fixed(range.low);
  for (const Range& range : extremes) out.fixed(range.high);
  for (const double slice : state.sums) out.fixed(slice);
  for (const double slice : state.squares) out.fixed(slice);
}

ChannelSketch read_channels(Parser& in) {
  ChannelSketch::State state{.axis = in.fixed<std::int32_t>(), .spoilt = in.flag(), .count = in.number()};
  const std::size_t count = in.length();
  state.lows = in.list<float>(count);
  state.highs = in.list<float>(count);
  state.sums = in.list<double>(kSlices * count);
  state.squares = in.list<double>(kSlices * count);
  std::optional<ChannelSketch> channels = ChannelSketch::restore(std::move(state));
  in.require(channels.has_value(), "a channel's statistics are impossible");
  return std::move(channels).value_or(ChannelSketch());
}

void write_value(Writer& out, const ValueStatistics& value) {
  out.number(value.calls);
  write_sketch(out, value.sketch);
  out.number(value.channels ? 1 : 0);
  if (value.channels) write_channels(out, *value.channels);
}

ValueStatistics read_value(Parser& in) {
  ValueStatistics value;
  value.calls = in.number();
  value.sketch = read_sketch(in);
  if (in.flag()) value.channels = read_channels(in);
  return value;
}

void write_tensor(Writer& out, const Tensor& tensor) {
  out.number(static_cast<std::uint64_t>(tensor.type()));
  out.number(tensor.shape().size());
  for (const std::int64_t size : tensor.shape()) out.number(static_cast<std::uint64_t>(size));
  out.string({reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
}

Tensor read_tensor(Parser& in) {
  constexpr std::uint64_t kMostElements = std::uint64_t{1} << 48;
  const std::uint64_t code = in.number();
  const auto type = static_cast<DataType>(std::min<std::uint64_t>(code, std::numeric_limits<std::int32_t>::max()));
  in.require(data_type_named(name_of(type)) == type, "a sample has an unknown type");
  Shape shape(in.length());
  std::uint64_t extent = 1;
  for (std::int64_t& size : shape) {
    const std::uint64_t stored = in.number();
    in.require(stored <= kMostElements / extent, "a sample has an impossible shape");
    extent *= std::max<std::uint64_t>(stored, 1);
    size = static_cast<std::int64_t>(stored);
  }
  const std::string_view bytes = in.string();
  in.require(bytes.size() == ((element_count(shape) * static_cast<std::size_t>(bits_of(type))) + 7) / 8,
             "a sample's size does not fit its shape");
  if (type == DataType::undefined) return {};
  return Tensor::copy_of(type, std::move(shape), std::as_bytes(std::span(bytes)));
}

void write_items(Writer& out, const std::vector<std::size_t>& items) {
  out.number(items.size());
  std::size_t least = 0;
  for (const std::size_t item : items) {
    if (item < least) fail_internal("the items counted are not in ascending order");
    out.number(item - least);
    least = item + 1;
  }
}

std::vector<std::size_t> read_items(Parser& in) {
  std::vector<std::size_t> items(in.length());
  std::size_t least = 0;
  for (std::size_t& item : items) {
    const std::uint64_t gap = in.number();
    in.require(gap < std::numeric_limits<std::size_t>::max() - least, "an item's index is too large");
    item = least + gap;
    least = item + 1;
  }
  return items;
}

/// What lies between the header and the checksum.
std::string_view checked_body(std::string_view bytes, const std::string& label) {
  if (!bytes.starts_with(kMagic)) fail_input("'{}' is not a statistics file. `octile calibrate` writes them", label);
  Parser in(bytes.substr(kMagic.size()), label);
  const auto version = in.fixed<std::uint32_t>();
  if (version > kVersion) {
    fail_input(
        "'{}' has statistics of format {}, and this octile reads up to format {}. Upgrade it, or calibrate again",
        label, version, kVersion);
  }
  in.require(version > 0, "it has no version");
  in.require(bytes.size() >= kHeader + sizeof(std::uint64_t), "it ends early");
  const std::string_view body = in.take(bytes.size() - kHeader - sizeof(std::uint64_t));
  in.require(in.fixed<std::uint64_t>() == hash_text(bytes.substr(0, kHeader + body.size())),
             "its checksum does not match");
  return body;
}

}  // namespace

std::string encode_statistics(const StatisticsData& statistics, std::span<const std::string> marks) {
  Writer out{std::string(kMagic)};
  // Growing by doubling would hold the samples three times over. Room that is never written takes no memory.
  std::size_t room = statistics.values.size() * Sketch::most_bytes(true);
  for (const KeptSample& kept : statistics.kept) {
    for (const auto& entry : kept.sample) room += entry.second.bytes().size();
  }
  out.bytes.reserve(room);
  out.fixed(kVersion);
  out.string(statistics.model);
  out.string(statistics.preprocessing);
  out.number(statistics.samples);
  out.number(statistics.runs);
  write_map(out, statistics.values, write_value);
  auto items = statistics.items;
  for (const std::string& mark : marks) items.try_emplace(mark);
  write_map(out, items, write_items);
  out.number(statistics.kept.size());
  for (const KeptSample& kept : statistics.kept) {
    out.fixed(kept.hash);
    write_map(out, kept.sample, write_tensor);
  }
  out.fixed(hash_text(out.bytes));
  return std::move(out.bytes);
}

StatisticsData decode_statistics(std::string_view bytes, const std::string& label) {
  Parser in(checked_body(bytes, label), label);
  StatisticsData statistics;
  statistics.model = in.string();
  statistics.preprocessing = in.string();
  statistics.samples = in.number();
  statistics.runs = in.number();
  statistics.values = read_map(in, read_value);
  statistics.items = read_map(in, read_items);
  for (std::size_t left = in.length(); left > 0; --left) {
    const auto hash = in.fixed<std::uint64_t>();
    statistics.kept.push_back({hash, read_map(in, read_tensor)});
  }
  in.require(in.done(), "it goes on past its end");
  return statistics;
}

}  // namespace octile
