#pragma once

// The part of OpenVINO's C interface that octile calls, declared here so that building needs no OpenVINO.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/release.h"
#include "graph/graph.h"

namespace octile::openvino {

struct Core;
struct CompiledModel;
struct Request;
struct Buffer;

using Status = int;  // 0 for success
inline constexpr Status kInvalidArgument = -14;

struct Extent {
  std::int64_t rank = 0;
  std::int64_t* sizes = nullptr;
};

struct Version {
  const char* build = nullptr;
  const char* description = nullptr;
};

struct NodeProfile {
  enum : int { kNotRun, kOptimisedOut, kExecuted } status;  // NOLINT(performance-enum-size)
  std::int64_t real_microseconds, cpu_microseconds;
  const char *name, *exec_type, *type;
};

struct Profile {
  NodeProfile* nodes = nullptr;
  std::size_t count = 0;
};

struct Api {
  Core* core = nullptr;
  std::string version;

  const char* (*last_error)();
  void (*free_text)(const char*);
  Status (*property)(const Core*, const char* device, const char* key, char** value);
  /// Takes `count` further arguments: keys and values in turn, as C strings.
  Status (*compile)(const Core*, const char* path, const char* device, std::size_t count, CompiledModel**, ...);
  void (*free_model)(CompiledModel*);
  Status (*count_inputs)(const CompiledModel*, std::size_t*);
  Status (*count_outputs)(const CompiledModel*, std::size_t*);
  Status (*create_request)(const CompiledModel*, Request**);
  void (*free_request)(Request*);
  Status (*set_input_at)(Request*, std::size_t, const Buffer*);
  Status (*set_input_named)(Request*, const char*, const Buffer*);
  Status (*output_at)(const Request*, std::size_t, Buffer**);
  Status (*output_named)(const Request*, const char*, Buffer**);
  Status (*infer)(Request*);
  Status (*cancel)(Request*);
  Status (*profile)(const Request*, Profile*);
  void (*free_profile)(Profile*);
  Status (*create_buffer)(int type, Extent, Buffer**);
  Status (*view_buffer)(int type, Extent, void* data, Buffer**);
  Status (*buffer_type)(const Buffer*, int*);
  Status (*buffer_extent)(const Buffer*, Extent*);
  Status (*buffer_bytes)(const Buffer*, std::size_t*);
  Status (*buffer_data)(const Buffer*, void**);
  void (*free_buffer)(Buffer*);
  Status (*free_extent)(Extent*);
};

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Loads the library on the first call. Throws, with the remedy, if that fails.
const Api& api();

inline constexpr Release kOldestRelease = {2025, 1};
/// As Backend::absence.
std::string absence();

/// Throws "OpenVINO cannot `action`: ..." unless the status is success.
void check(Status status, std::string_view action);
/// An OpenVINO error without its trail of source files.
std::string plain_message(std::string_view message);

std::optional<int> element_type_of(DataType type);
/// Undefined for a type that octile does not read.
DataType data_type_of(int element_type);

/// Writes the model into `folder` with its weights in a file of their own, which OpenVINO maps where it would copy
/// those of a single file. Returns the model's path.
std::filesystem::path write_mappable_model(const Graph& graph, const std::filesystem::path& folder);

}  // namespace octile::openvino
