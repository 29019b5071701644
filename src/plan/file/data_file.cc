// Little-endian numbers, and counts before strings and lists. One description serves both directions.

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/fail.h"
#include "base/hash.h"
#include "base/text.h"
#include "graph/convert.h"
#include "plan/file/plan_file.h"

namespace octile {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "octile plan data 2\n";
// Version 1 ends before the fields of `describe_additions`.
constexpr std::string_view kFirstMagic = "octile plan data 1\n";

void describe(auto& io, std::type_identity<Range>, auto& range) { io(range.low, range.high); }
void describe(auto& io, std::type_identity<Reader>, auto& reader) { io(reader.node, reader.input); }
void describe(auto& io, std::type_identity<Site>, auto& site) {
  io(site.value, site.readers, site.feeds_output, site.quantizer, site.codes);
}
void describe(auto& io, std::type_identity<Quantizer>, auto& each) {
  io(each.kind, each.type, each.granularity, each.axis, each.block_size, each.dynamic, each.symmetric, each.lowest,
     each.highest, each.scales, each.zero_points, each.sites, each.shared_by);
}
void describe(auto& io, std::type_identity<Decision>, auto& each) {
  io(each.node, each.op, each.layer, each.precision, each.cause, each.reason, each.writes, each.output);
}
void describe(auto& io, std::type_identity<ChannelEdit>, auto& edit) {
  io(edit.readers, edit.axis, edit.factors, edit.offsets);
}
void describe(auto& io, std::type_identity<SavedPlan>, auto& saved) {
  auto& plan = saved.plan;
  io(saved.options, saved.target_file, plan.target, plan.model, plan.decisions, plan.sites, plan.quantizers,
     plan.ranges, plan.equalisation, plan.bias_shifts);
}
void describe_additions(auto& io, auto& plan) {
  io(plan.rewrites, plan.exposes_layers, plan.float_type, plan.float32_nodes, plan.wide_weights);
}

template <typename T>
concept Plain = std::is_same_v<T, float> || std::is_same_v<T, std::int32_t> || std::is_same_v<T, char>;

class Encoder {
 public:
  explicit Encoder(AtomicFile& file) : file_(file) { bytes(std::as_bytes(std::span(kMagic))); }

  void operator()(const auto&... fields) { (put(fields), ...); }
  std::uint64_t hash = 0;

 private:
  void bytes(std::span<const std::byte> content) {
    hash = hash_bytes(content, hash);
    file_.write(content);
  }

  template <typename T>
  void put(const T& field) {
    if constexpr (Plain<T>) {
      bytes(std::as_bytes(std::span(&field, 1)));
    } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, DataType>) {
      const auto wide = static_cast<std::uint64_t>(field);
      bytes(std::as_bytes(std::span(&wide, 1)));
    } else if constexpr (std::is_enum_v<T>) {
      put(name_of(field));
    } else if constexpr (std::is_same_v<T, Tensor>) {
      (*this)(field.type(), field.shape());
      bytes(field.bytes());
      release_mapped(field);
    } else if constexpr (requires { field.second; }) {
      (*this)(field.first, field.second);
    } else if constexpr (!std::ranges::range<T>) {
      describe(*this, std::type_identity<T>(), field);
    } else if constexpr (Plain<typename T::value_type>) {
      put(field.size());
      bytes(std::as_bytes(std::span(field)));
    } else {
      put(field.size());
      for (const auto& item : field) put(item);
    }
  }

  AtomicFile& file_;
};

class Decoder {
 public:
  explicit Decoder(const std::filesystem::path& path)
      : name_(utf8(path)), file_(std::make_shared<const MappedFile>(path)), rest_(file_->bytes()) {
    require(file_->text().starts_with(kMagic) || is_first_version());
    take(kMagic.size());
  }

  void operator()(auto&... fields) { (get(fields), ...); }
  void require(bool sound) const {
    if (!sound) fail_input("its data file '{}' is damaged. Save the plan again", name_);
  }
  bool is_first_version() const { return file_->text().starts_with(kFirstMagic); }
  bool at_end() const { return rest_.empty(); }
  std::uint64_t hash = 0;

 private:
  std::span<const std::byte> take(std::size_t size) {
    require(size <= rest_.size());
    const std::span<const std::byte> content = rest_.first(size);
    rest_ = rest_.subspan(size);
    hash = hash_bytes(content, hash);
    return content;
  }

  template <typename T>
  T number() {
    T value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::size_t count() {
    const auto value = number<std::uint64_t>();
    require(value <= rest_.size());
    return value;
  }

  template <typename Enum>
  void named(Enum& field, Enum last) {
    std::string name;
    get(name);
    const std::optional<Enum> found = enum_named(name, last);
    require(found.has_value());
    field = found.value_or(last);
  }
  void get(QuantizerKind& field) { named(field, QuantizerKind::bias); }
  void get(Granularity& field) { named(field, Granularity::block); }
  void get(Precision& field) { named(field, Precision::int16); }
  void get(Cause& field) { named(field, Cause::not_float); }

  void get(DataType& field) {
    const auto value = number<std::uint64_t>();
    require(value <= static_cast<std::uint64_t>(DataType::int2));
    field = static_cast<DataType>(value);
  }

  void get(Tensor& field) {
    DataType type = DataType::undefined;
    Shape shape;
    (*this)(type, shape);
    const std::size_t size = type == DataType::undefined ? 0 : element_count(shape);
    require(size / 4 <= rest_.size());
    const std::span<const std::byte> content = take((size * static_cast<std::size_t>(bits_of(type)) + 7) / 8);
    if (type != DataType::undefined) field = Tensor(type, std::move(shape), content.data(), file_);
  }

  template <typename T>
  void get(std::map<std::string, T>& field) {
    for (std::size_t left = count(); left > 0; --left) {
      std::string key;
      get(key);
      get(field[key]);
    }
  }

  template <typename T>
  void get(T& field) {
    if constexpr (Plain<T>) {
      field = number<T>();
    } else if constexpr (std::is_integral_v<T>) {
      field = static_cast<T>(number<std::uint64_t>());
    } else if constexpr (!std::ranges::range<T>) {
      describe(*this, std::type_identity<T>(), field);
    } else if constexpr (Plain<typename T::value_type>) {
      const std::span<const std::byte> content = take(count() * sizeof(typename T::value_type));
      field.resize(content.size() / sizeof(typename T::value_type));
      std::ranges::copy(content, std::as_writable_bytes(std::span(field)).begin());
    } else {
      for (std::size_t left = count(); left > 0; --left) get(field.emplace_back());
    }
  }

  std::string name_;
  std::shared_ptr<const MappedFile> file_;
  std::span<const std::byte> rest_;
};

bool is_consistent(const Plan& plan) {
  const auto fits = [&](const Site& site) {
    if (site.quantizer >= plan.quantizers.size()) return false;
    return plan.quantizers[site.quantizer].kind == QuantizerKind::activation || !site.readers.empty();
  };
  const auto complete = [&](const Quantizer& quantizer) {
    const bool paired = quantizer.zero_points.size() == quantizer.scales.size() ||
                        (quantizer.granularity == Granularity::block && quantizer.zero_points.empty());
    return paired && (quantizer.dynamic || !quantizer.scales.empty()) &&
           std::ranges::all_of(quantizer.sites, [&](std::size_t site) { return site < plan.sites.size(); });
  };
  return std::ranges::all_of(plan.sites, fits) && std::ranges::all_of(plan.quantizers, complete);
}

}  // namespace

std::uint64_t write_plan_data(const SavedPlan& saved, AtomicFile& file) {
  Encoder encoder(file);
  encoder(saved);
  describe_additions(encoder, saved.plan);
  return encoder.hash;
}

std::uint64_t read_plan_data(const std::filesystem::path& path, SavedPlan& saved) {
  Decoder decoder(path);
  decoder(saved);
  saved.plan.exposes_layers = false;
  if (!decoder.is_first_version()) describe_additions(decoder, saved.plan);
  decoder.require(decoder.at_end() && is_consistent(saved.plan));
  return decoder.hash;
}

}  // namespace octile
