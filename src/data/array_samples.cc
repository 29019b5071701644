#include "data/array_samples.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "data/arrays/onnx_tensor.h"
#include "data/content.h"

namespace octile {
namespace {

std::string label_of_file(const std::filesystem::path& file) { return text("'{}'", utf8(file)); }

std::unique_ptr<ArrayFile> open_arrays(const InputFile& from, RawFile raw, const ModelInputs& inputs) {
  const bool is_raw = content_of(from.path) == Content::raw_tensor;
  const FedInput* input = is_raw ? &inputs.keyed(from.input, label_of_file(from.path)) : nullptr;
  std::unique_ptr<ArrayFile> file;
  reading_file(from.path, [&] {
    if (input == nullptr) {
      file = std::make_unique<ArrayFile>(from.path);
      return;
    }
    refuse_lfs_pointer(from.path);  // any size may pass for a raw tensor
    const Shape shape = raw_shape(*input, std::filesystem::file_size(from.path), raw);
    file = std::make_unique<ArrayFile>(from.path, NpyHeader{input->type, shape});
  });
  return file;
}

/// By the list's name for it, its own name, or the number in its file's name.
void add_onnx_tensor(const InputFile& from, const Conformer& conformer, Sample& sample) {
  OnnxTensorFile read;
  reading_file(from.path, [&] {
    require_room_for_array(2 * std::filesystem::file_size(from.path), from.path, conformer);
    read = read_onnx_tensor(from.path);
  });
  const std::vector<FedInput>& inputs = conformer.inputs().all();
  std::string key = from.input;
  if (key.empty() && conformer.inputs().has(read.name)) key = read.name;
  if (const auto number = onnx_input_number(from.path); key.empty() && number) {
    // A model with one input may have many samples, numbered in this way.
    if (*number >= inputs.size() && inputs.size() > 1) {
      fail_input("{} is for input {}, counted from 0, but the model's inputs are {}. Give this model's data",
                 label_of_file(from.path), *number, conformer.inputs().description());
    }
    key = inputs[std::min(*number, inputs.size() - 1)].name;
  }
  if (sample.emplace(key, read.tensor).second) return;
  fail_input("{} gives '{}' a second time. Keep one file for each input", label_of_file(from.path), key);
}

}  // namespace

void reading_file(const std::filesystem::path& file, const std::function<void()>& read) {
  std::error_code failure;
  if (!std::filesystem::is_regular_file(file, failure)) {
    throw UnreadableFile(file, failure ? failure.message() : "it is not a file");
  }
  try {
    try {
      read();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::input) refuse_lfs_pointer(file);
      throw;
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    throw UnreadableFile(file, error.what());
  }
}

InputArrays::InputArrays(const InputFile& from, RawFile raw, const Conformer& conformer, Monitor& monitor)
    : file(open_arrays(from, raw, conformer.inputs())) {
  const std::string label = label_of_file(from.path);
  std::vector<ArrayOutline> all;
  for (const StoredArray& array : file->arrays()) {
    all.push_back(
        {file->arrays().size() == 1 && !from.input.empty() ? from.input : array.name(), array.shape(), array.type()});
  }
  std::vector<std::string> unused;
  for (const auto& [name, cause] : file->faults()) {
    // Labels may be text, which does no harm. An input must be readable.
    const auto suits = [&](const ArrayOutline& array) { return conformer.suits_an_input(array); };
    if (conformer.inputs().has(name) || std::ranges::none_of(all, suits)) throw UnreadableFile(from.path, cause);
    unused.push_back(name);
  }
  const auto keys = conformer.keys_for(all, from.input.empty() ? Renaming::allowed : Renaming::refused, label);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!keys[i]) {
      unused.push_back(all[i].key);
      continue;
    }
    arrays.push_back(&file->arrays()[i]);
    outlines.push_back({*keys[i], all[i].shape, all[i].type});
    conformer.require_shape(outlines.back(), label);
  }
  note_unused_arrays(unused, monitor);
}

void require_room_for_array(std::uint64_t bytes, const std::filesystem::path& file, const Conformer& conformer) {
  conformer.room().require(bytes, "reading " + label_of_file(file),
                           "give smaller samples, in files of their own or as one stack in C order");
}

Sample read_array_sample(std::span<const InputFile> files, const Conformer& conformer, Monitor& monitor) {
  Sample sample;
  std::uint64_t bytes = 0;
  for (const InputFile& from : files) {
    if (content_of(from.path) == Content::onnx_tensor) {
      add_onnx_tensor(from, conformer, sample);
      continue;
    }
    const InputArrays found(from, RawFile::sample, conformer, monitor);
    for (const StoredArray* array : found.arrays) bytes += array->bytes_to_read();
    require_room_for_array(bytes, from.path, conformer);
    for (std::size_t i = 0; i < found.arrays.size(); ++i) {
      const std::string& key = found.outlines[i].key;
      if (sample.contains(key)) fail_input("{} gives '{}' a second time. Keep one", label_of_file(from.path), key);
      reading_file(from.path, [&] {
        sample[key] = found.arrays[i]->read();
        while (found.arrays[i]->verify_more()) monitor.check();
      });
    }
  }
  return sample;
}

void note_unused_arrays(std::span<const std::string> names, Monitor& monitor) {
  if (!names.empty()) monitor.note(text("The data also holds {}, which the model does not take.", listed(names)));
}

}  // namespace octile
