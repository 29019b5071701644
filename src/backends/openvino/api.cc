#include "backends/openvino/api.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "runtime/libraries.h"

namespace octile::openvino {
namespace {

constexpr std::array<std::pair<DataType, int>, 13> kElementTypes{{
    {DataType::boolean, 1},
    {DataType::bfloat16, 2},
    {DataType::float16, 3},
    {DataType::float32, 4},
    {DataType::float64, 5},
    {DataType::int8, 7},
    {DataType::int16, 8},
    {DataType::int32, 9},
    {DataType::int64, 10},
    {DataType::uint8, 16},
    {DataType::uint16, 17},
    {DataType::uint32, 18},
    {DataType::uint64, 19},
}};

[[noreturn]] void fail_to_load(std::string_view reason) {
  fail_input(
      "cannot load OpenVINO: {}. Run `pip install --upgrade openvino`, or point OCTILE_OPENVINO_DIR at the folder that "
      "holds its openvino_c library",
      reason);
}

template <typename Function>
void bind(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(platform::find_symbol(library, name));
  if (function == nullptr) fail_to_load(text("this version has no {}", name));
}

void bind_all(void* library, Api& api) {
  bind(library, "ov_get_last_err_msg", api.last_error);
  bind(library, "ov_free", api.free_text);
  bind(library, "ov_core_get_property", api.property);
  bind(library, "ov_core_compile_model_from_file", api.compile);
  bind(library, "ov_compiled_model_free", api.free_model);
  bind(library, "ov_compiled_model_inputs_size", api.count_inputs);
  bind(library, "ov_compiled_model_outputs_size", api.count_outputs);
  bind(library, "ov_compiled_model_create_infer_request", api.create_request);
  bind(library, "ov_infer_request_free", api.free_request);
  bind(library, "ov_infer_request_set_input_tensor_by_index", api.set_input_at);
  bind(library, "ov_infer_request_set_tensor", api.set_input_named);
  bind(library, "ov_infer_request_get_output_tensor_by_index", api.output_at);
  bind(library, "ov_infer_request_get_tensor", api.output_named);
  bind(library, "ov_infer_request_infer", api.infer);
  bind(library, "ov_infer_request_cancel", api.cancel);
  bind(library, "ov_infer_request_get_profiling_info", api.profile);
  bind(library, "ov_profiling_info_list_free", api.free_profile);
  bind(library, "ov_tensor_create", api.create_buffer);
  bind(library, "ov_tensor_create_from_host_ptr", api.view_buffer);
  bind(library, "ov_tensor_get_element_type", api.buffer_type);
  bind(library, "ov_tensor_get_shape", api.buffer_extent);
  bind(library, "ov_tensor_get_byte_size", api.buffer_bytes);
  bind(library, "ov_tensor_data", api.buffer_data);
  bind(library, "ov_tensor_free", api.free_buffer);
  bind(library, "ov_shape_free", api.free_extent);
}

std::string read_version(void* library) {
  Status (*get)(Version*) = nullptr;
  void (*release)(Version*) = nullptr;
  bind(library, "ov_get_openvino_version", get);
  bind(library, "ov_version_free", release);
  Version version;
  if (get(&version) != 0) fail_to_load("it does not tell its version");
  const std::string build = version.build;
  release(&version);
  return build.substr(0, build.find('-'));
}

/// Older versions number the element types otherwise, and would misread every tensor.
bool numbers_types_as_we_do(const Api& api) {
  return std::ranges::all_of(kElementTypes, [&](const auto& entry) {
    std::int64_t size = 8;
    Buffer* buffer = nullptr;
    if (api.create_buffer(entry.second, {1, &size}, &buffer) != 0) return false;
    const Owned<Buffer> owned(buffer, api.free_buffer);
    std::size_t bytes = 0;
    return api.buffer_bytes(buffer, &bytes) == 0 && std::cmp_equal(bytes, bits_of(entry.first));
  });
}

void* open_library() {
  std::string error;
  void* library = platform::load_library(find_runtime_library("openvino", "openvino_c"), error);
  if (library == nullptr) fail_to_load(error);
  return library;
}

/// Empty if it is recent enough.
std::string too_old(const std::string& version) {
  const bool is_old = Release::from(version).value_or(kOldestRelease) < kOldestRelease;
  return is_old ? text("is too old (it is {}, and octile needs {})", version, kOldestRelease.text()) : "";
}

Api load() {
  void* library = open_library();
  Api api{};
  api.version = read_version(library);
  if (const std::string fault = too_old(api.version); !fault.empty()) fail_to_load("it " + fault);
  bind_all(library, api);
  if (!numbers_types_as_we_do(api)) fail_to_load(text("version {} numbers its data types otherwise", api.version));
  Status (*create_core)(Core**) = nullptr;
  bind(library, "ov_core_create", create_core);
  // Never freed: at exit, OpenVINO's own statics may be gone before ours.
  if (create_core(&api.core) != 0) fail_to_load("its core does not start");
  return api;
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

std::string absence() {
  try {
    if (std::string fault = too_old(read_version(open_library())); !fault.empty()) return fault;
    api();
    return "";
  } catch (const Error&) {
    return "is not installed";
  }
}

std::string plain_message(std::string_view message) {
  constexpr std::size_t kLongest = 1200;
  std::vector<std::string> lines;
  std::istringstream stream{std::string(message)};
  for (std::string line; std::getline(stream, line);) {
    const bool trail = line.ends_with(':') && (line.starts_with("Exception from ") || line.starts_with("Check '"));
    if (!trail && !line.empty()) lines.push_back(line);
  }
  return (lines.empty() ? std::string(message) : joined(lines, " ")).substr(0, kLongest);
}

void check(Status status, std::string_view action) {
  if (status == 0) return;
  const Owned<const char> message(api().last_error(), api().free_text);
  fail_input("OpenVINO cannot {}: {}", action, message ? plain_message(message.get()) : text("status {}", status));
}

std::optional<int> element_type_of(DataType type) {
  const auto found = std::ranges::find(kElementTypes, type, &std::pair<DataType, int>::first);
  return found == kElementTypes.end() ? std::nullopt : std::optional(found->second);
}

DataType data_type_of(int element_type) {
  const auto found = std::ranges::find(kElementTypes, element_type, &std::pair<DataType, int>::second);
  return found == kElementTypes.end() ? DataType::undefined : found->first;
}

}  // namespace octile::openvino
