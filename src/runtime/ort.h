#pragma once

// ONNX Runtime's C API, from the user's own library.

#include <onnxruntime_c_api.h>

#include <memory>
#include <string_view>

namespace octile::ort {

/// The lowest version with GetAliasMap, which taps need.
inline constexpr int kApiVersion = 18;

/// Loads the library on first use.
const OrtApi& api();
const OrtEnv* environment();
/// The 24 of 1.24.2: functions of that C API version and lower exist.
int minor_version();
std::string_view version();

/// Throws an input error that starts with `doing`, if the call failed.
void check(OrtStatus* status, std::string_view doing = "ONNX Runtime failed");

template <typename T>
using Owned = std::unique_ptr<T, void(ORT_API_CALL*)(T*)>;

}  // namespace octile::ort
