#include "folder/layout.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/scratch.h"
#include "base/text.h"
#include "data/conventions.h"
#include "data/tokens/decoder.h"
#include "io/onnx.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFolderFiles = 100'000, kMostModels = 64;
constexpr int kMostDepth = 8;

std::vector<fs::path> visible_files(const fs::path& folder, const Monitor& monitor) {
  std::vector<fs::path> names;
  std::error_code failure;
  std::size_t entries = 0;
  for (fs::recursive_directory_iterator next(folder, fs::directory_options::follow_directory_symlink, failure), end;
       !failure && next != end; next.increment(failure)) {
    monitor.check();
    if (++entries > kMostFolderFiles || next.depth() > kMostDepth)
      fail_input("'{}' has over {} files, or lies over {} folders deep. Name the model's own folder", utf8(folder),
                 kMostFolderFiles, kMostDepth);
    const std::string name = utf8(next->path().filename());
    std::error_code dead_link;
    if (name.starts_with('.') || name == "__MACOSX" || has_scratch_name(next->path())) {
      next.disable_recursion_pending();
    } else if (!next->is_directory(dead_link) && name != kManifestName) {
      names.push_back(next->path().lexically_relative(folder));
    }
  }
  if (failure) fail_input("cannot read the folder '{}': {}", utf8(folder), failure.message());
  std::ranges::sort(names);
  return names;
}

bool is_onnx(const fs::path& name) { return lower_case(utf8(name.extension())) == ".onnx"; }

/// Such as model_q4f16.onnx or model.int8.onnx, beside model.onnx.
bool is_variant(const fs::path& name, const std::vector<fs::path>& all) {
  const std::string stem = utf8(name.stem());
  return std::ranges::any_of(all, [&](const fs::path& other) {
    const std::string base = utf8(other.stem());
    if (!is_onnx(other) || other.parent_path() != name.parent_path() || stem.size() <= base.size() + 1 ||
        !stem.starts_with(base))
      return false;
    const std::string rest = lower_case(stem.substr(base.size() + 1));
    const auto starts = [&](std::string_view word) { return rest.starts_with(word); };
    return std::ranges::any_of(std::array{"quant", "optimized", "fp16", "bf16", "int4", "int8", "uint8", "qint8",
                                          "quint8", "q4", "q8", "bnb4", "o1", "o2", "o3", "o4"},
                               starts);
  });
}

/// The Hub keeps these beside onnx/. Weights further down belong to other modules, which a loader may need.
bool is_for_another_framework(const fs::path& name) {
  const std::string top = lower_case(utf8(*name.begin()));
  if (name.has_parent_path()) return top == "openvino" || top == "coreml";
  const auto starts = [&](std::string_view word) { return top.starts_with(word); };
  return top.ends_with(".gguf") || (top.starts_with("model") && mentions(top, {".safetensors"})) ||
         std::ranges::any_of(std::array{"pytorch_model", "tf_model", "flax_model", "rust_model", "openvino_model"},
                             starts);
}

bool gives_cache(const Graph& model) {
  return std::ranges::any_of(model.outputs(), [&](ValueId id) { return is_cache_name(model.value(id).name()); });
}

ModelFile read_model(const fs::path& folder, const fs::path& name, Monitor& monitor) {
  Monitor own({.stop = monitor.stop_token()});
  ModelFile file{name, folder / name, read_onnx(folder / name, own)};
  for (const fs::path& input : own.files()->inputs()) {
    monitor.files()->add_input(own.files()->role_of(input), input);
    if (own.files()->role_of(input) == RunFiles::kModelData) file.data_files.push_back(input);
  }
  const bool writes_tokens = takes_input(file.graph, kEncodedInput) && takes_input(file.graph, "input_ids");
  if (Decoder::of(file.graph) || writes_tokens || (gives_cache(file.graph) && predicts_tokens(file.graph)))
    file.role = ModelFile::Role::decoder;
  return file;
}

void find_encoder_and_decoders(FolderLayout& layout) {
  const auto find = [&](auto test) {
    const auto found = std::ranges::find_if(layout.models, test);
    return found != layout.models.end() ? &*found : nullptr;
  };
  const auto is_encoder = [](const ModelFile& file) {
    return file.role == ModelFile::Role::model && mentions(utf8(file.name.stem()), {"encoder"});
  };
  const auto reads_encoded = [](const ModelFile& file) {
    return takes_input(file.graph, kEncodedInput) && takes_input(file.graph, "input_ids");
  };
  const ModelFile* merged =
      find([&](const ModelFile& file) { return reads_encoded(file) && takes_input(file.graph, "use_cache_branch"); });
  const ModelFile* plain = find([&](const ModelFile& file) { return reads_encoded(file) && !Decoder::of(file.graph); });
  if (std::ranges::count_if(layout.models, is_encoder) != 1 || (merged == nullptr && plain == nullptr)) return;
  find(is_encoder)->role = ModelFile::Role::encoder;
  layout.encoder = find([](const ModelFile& file) { return file.role == ModelFile::Role::encoder; });
  layout.first_decoder = merged != nullptr ? merged : plain;
  if (!gives_cache(layout.first_decoder->graph)) return;
  layout.next_decoder =
      merged != nullptr ? merged : find([](const ModelFile& file) { return Decoder::of(file.graph).has_value(); });
}

}  // namespace

std::string ModelFile::label() const {
  const std::u8string spelt = name.generic_u8string();
  return {spelt.begin(), spelt.end()};
}

std::string ModelFile::role_name() const {
  return role == Role::encoder ? "encoder" : role == Role::decoder ? "decoder" : "model";
}

bool takes_input(const Graph& model, const std::string& name) {
  return std::ranges::count(model.inputs(), model.find_value(name)) > 0;
}

FolderLayout::FolderLayout(const fs::path& folder, Variants variants, Monitor& monitor) : root(folder) {
  std::error_code absent;
  if (!fs::is_directory(folder, absent)) fail_input("'{}' is not a folder", utf8(folder));
  const std::vector<fs::path> names = visible_files(folder, monitor);
  if (std::ranges::count_if(names, is_onnx) > static_cast<std::ptrdiff_t>(kMostModels))
    fail_input("'{}' holds over {} models. Name the folder of one, or its file", utf8(folder), kMostModels);
  std::vector<std::string> variant_names;
  for (const fs::path& name : names) {
    if (!is_onnx(name)) continue;
    if (variants == Variants::left_out && is_variant(name, names)) {
      variant_names.push_back(utf8(name));
    } else {
      models.push_back(read_model(folder, name, monitor));
    }
  }
  if (models.empty()) {
    fail_input("'{}' holds no .onnx file. Export the model first, for example with 'optimum-cli export onnx'",
               utf8(folder));
  }
  std::set<fs::path> owned;
  for (ModelFile& model : models) {
    owned.insert(model.name);
    std::vector<fs::path> data;
    for (const fs::path& name : names) {
      const auto is_same = [&](const fs::path& file) { return fs::equivalent(file, folder / name, absent); };
      if (std::ranges::any_of(model.data_files, is_same)) data.push_back(*owned.insert(name).first);
    }
    model.data_files = std::move(data);
  }
  for (const fs::path& name : names) {
    const auto is_part_of = [&](const std::string& variant) { return utf8(name).starts_with(variant); };
    if (!owned.contains(name))
      (std::ranges::any_of(variant_names, is_part_of) || is_for_another_framework(name) ? left_out : others)
          .push_back(name);
  }
  find_encoder_and_decoders(*this);
}

}  // namespace octile
