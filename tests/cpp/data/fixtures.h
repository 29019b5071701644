#pragma once

// Small models and files, made in memory.

#include <zlib.h>

#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/files.h"
#include "data/bytes.h"
#include "data/source.h"
#include "graph/convert.h"
#include "support/errors.h"

namespace octile {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct InputSpec {
  std::string name;
  Dimensions shape;
  DataType type = DataType::float32;
};

inline Dimension named(std::string symbol) { return {.symbol = std::move(symbol)}; }

inline Dimensions fixed(const Shape& shape) {
  Dimensions dimensions;
  for (const std::int64_t size : shape) dimensions.push_back({size});
  return dimensions;
}

inline Graph model_taking(const std::vector<InputSpec>& inputs) {
  Graph graph;
  graph.facts.opsets[""] = 13;
  std::vector<ValueId> ids;
  for (const InputSpec& input : inputs) {
    ids.push_back(graph.add_value(input.name, input.type));
    graph.value(ids.back()).shape = input.shape;
  }
  graph.set_inputs(kMainBlock, ids);
  return graph;
}

/// `first`, `first` + 1, ...
inline Tensor counting(const Shape& shape, float first = 0, DataType type = DataType::float32) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), first);
  return converted(Tensor::of(shape, values), type);
}

inline Bytes bytes_of(const std::string& content) { return std::as_bytes(std::span(content)); }

inline std::string little(std::uint64_t number, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(number >> (8 * i));
  return bytes;
}

inline std::string npy(const Shape& shape, std::string_view values, std::string_view code, bool fortran = false) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes += text("{}, ", size);
  const std::string dict =
      text("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", code, fortran ? "True" : "False", sizes);
  return "\x93NUMPY" + little(1, 2) + little(dict.size(), 2) + dict + std::string(values);
}

inline std::string npy(const Tensor& tensor) {
  return npy(tensor.shape(), as_text(tensor.bytes()),
             text("<{}{}", name_of(tensor.type()).front(), bits_of(tensor.type()) / 8));
}

inline std::string deflated(const std::string& content) {
  uLongf size = compressBound(content.size());
  std::string stream(size, '\0');
  compress(reinterpret_cast<Bytef*>(stream.data()), &size, reinterpret_cast<const Bytef*>(content.data()),
           content.size());
  return stream.substr(2, size - 6);  // without zlib's own header and checksum
}

/// With every size and offset in its zip64 form, as in an archive over 4 GB.
inline std::string npz(const Sample& arrays, bool compress = false) {
  const std::string wide = little(0xffffffff, 4);
  std::string body, directory;
  for (const auto& [key, tensor] : arrays) {
    const std::string name = key + ".npy", plain = npy(tensor), stored = compress ? deflated(plain) : plain;
    const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(plain.data()), static_cast<uInt>(plain.size()));
    const std::string common =
        little(45, 4) + little(compress ? 8 : 0, 6) + little(checksum, 4) + wide + wide + little(name.size(), 2);
    const std::string sizes = little(plain.size(), 8) + little(stored.size(), 8);
    directory += text("PK\x01\x02{}{}{}{}{}{}", little(45, 2), common, little(28, 8), little(0, 4), wide, name);
    directory += text("{}{}{}{}", little(1, 2), little(24, 2), sizes, little(body.size(), 8));
    body += text("PK\x03\x04{}{}{}{}{}{}{}", common, little(20, 2), name, little(1, 2), little(16, 2), sizes, stored);
  }
  const std::string count = little(arrays.size(), 8);
  return body + directory + "PK\x06\x06" + little(44, 8) + std::string(12, '\0') + count + count +
         little(directory.size(), 8) + little(body.size(), 8) + "PK\x06\x07" + little(0, 4) +
         little(body.size() + directory.size(), 8) + little(1, 4) + "PK\x05\x06" + little(0, 4) + wide + wide + wide +
         little(0, 2);
}

/// Top row first. `tables` is the palette or the masks.
inline std::string bmp(int height, int width, int bits, int compression, const std::string& tables,
                       const std::string& data) {
  return "BM" + little(0, 8) + little(54 + tables.size(), 4) + little(40, 4) + little(width, 4) + little(-height, 4) +
         little(1, 2) + little(bits, 2) + little(compression, 8) + little(0, 8) + little(tables.size() / 4, 8) +
         tables + data;
}

/// From uint8 [height, width, 3].
inline std::string bmp(const Tensor& rgb) {
  std::string data;
  const std::string_view values = as_text(rgb.bytes());
  for (std::size_t at = 0; at < values.size(); at += 3) data += {values[at + 2], values[at + 1], values[at], '\0'};
  return bmp(static_cast<int>(rgb.shape()[0]), static_cast<int>(rgb.shape()[1]), 32, 0, "", data);
}

inline std::string exif(int orientation) {
  return "II*" + little(0, 1) + little(8, 4) + little(1, 2) + little(0x112, 2) + little(3, 2) + little(1, 4) +
         little(orientation, 8);
}

class DataTest : public testing::Test {
 protected:
  std::filesystem::path put(const std::filesystem::path& name, std::string_view content) {
    std::filesystem::create_directories((root() / name).parent_path());
    std::ofstream(root() / name, std::ios::binary) << content;
    return root() / name;
  }
  const std::filesystem::path& root() const { return folder_.path(); }

  std::vector<Sample> feeds(const Data& data, const Graph& model) {
    std::vector<Sample> all;
    const auto source = open_source(data, model, options, monitor);
    while (const auto item = source->next()) std::ranges::move(item->load(), std::back_inserter(all));
    return all;
  }
  std::vector<Sample> feeds(const Sample& sample, const Graph& model) {
    return feeds(Data(std::vector{sample}), model);
  }

  /// The first value of "x" in each feed.
  std::vector<float> firsts(const Data& data, const Graph& model) {
    std::vector<float> values;
    for (const Sample& feed : feeds(data, model)) values.push_back(to_floats(feed.at("x")).front());
    return values;
  }

  template <typename Given>
  std::string refusal(const Given& data, const Graph& model) {
    return error_of([&] { feeds(data, model); });
  }

  Options options;
  Monitor monitor;

 private:
  TemporaryFolder folder_;
};

}  // namespace octile
