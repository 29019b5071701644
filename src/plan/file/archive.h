#pragma once

// Little-endian numbers, and counts before strings and lists. One description serves both directions.

#include <algorithm>
#include <bit>
#include <cstring>
#include <initializer_list>

#include "base/fail.h"
#include "base/files.h"
#include "base/hash.h"
#include "graph/convert.h"
#include "plan/file/plan_file.h"

namespace octile {

static_assert(std::endian::native == std::endian::little);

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

template <typename T>
concept Plain = std::is_same_v<T, float> || std::is_same_v<T, std::int32_t> || std::is_same_v<T, char>;

class ArchiveWriter {
 public:
  ArchiveWriter(AtomicFile& file, std::string_view magic) : file_(file) { bytes(std::as_bytes(std::span(magic))); }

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

class ArchiveReader {
 public:
  /// The file must start with one of the `magics`. `damaged` is the message for any fault in it.
  ArchiveReader(const std::filesystem::path& path, std::initializer_list<std::string_view> magics, std::string damaged)
      : damaged_(std::move(damaged)), file_(std::make_shared<const MappedFile>(path)), rest_(file_->bytes()) {
    const auto* magic = std::ranges::find_if(magics, [&](std::string_view each) { return starts_with(each); });
    require(magic != magics.end());
    take(magic->size());
  }

  void operator()(auto&... fields) { (get(fields), ...); }
  void require(bool sound) const {
    if (!sound) fail_input("{}", damaged_);
  }
  bool starts_with(std::string_view magic) const { return file_->text().starts_with(magic); }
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

  std::string damaged_;
  std::shared_ptr<const MappedFile> file_;
  std::span<const std::byte> rest_;
};

}  // namespace octile
