#include "runtime/providers.h"

#include "base/fail.h"
#include "runtime/ort.h"

namespace octile {
namespace {

/// Before 1.22, the call that appends a provider takes only its short name.
std::string name_for_appending(const std::string& provider) {
  constexpr int kFirstWithFullNames = 22;
  static const std::map<std::string, std::string> kRespelt = {
      {"Azure", "AZURE"}, {"Dml", "DML"}, {"WebGpu", "WebGPU"}, {"Xnnpack", "XNNPACK"}};
  if (ort::minor_version() >= kFirstWithFullNames) return provider;
  const std::string name = provider.substr(0, provider.rfind("ExecutionProvider"));
  return kRespelt.contains(name) ? kRespelt.at(name) : name;
}

}  // namespace

void append_provider(OrtSessionOptions* session, const Provider& provider) {
  const OrtApi& calls = ort::api();
  const auto require = [&](OrtStatus* status) {
    ort::check(status, text("cannot use the provider '{}'", provider.name));
  };
  std::vector<const char*> keys, values;
  for (const auto& [key, value] : provider.options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  if (provider.name == "CUDAExecutionProvider") {
    OrtCUDAProviderOptionsV2* made = nullptr;
    require(calls.CreateCUDAProviderOptions(&made));
    const ort::Owned<OrtCUDAProviderOptionsV2> cuda(made, calls.ReleaseCUDAProviderOptions);
    require(calls.UpdateCUDAProviderOptions(made, keys.data(), values.data(), keys.size()));
    require(calls.SessionOptionsAppendExecutionProvider_CUDA_V2(session, made));
  } else if (provider.name == "TensorrtExecutionProvider") {
    OrtTensorRTProviderOptionsV2* made = nullptr;
    require(calls.CreateTensorRTProviderOptions(&made));
    const ort::Owned<OrtTensorRTProviderOptionsV2> tensorrt(made, calls.ReleaseTensorRTProviderOptions);
    require(calls.UpdateTensorRTProviderOptions(made, keys.data(), values.data(), keys.size()));
    require(calls.SessionOptionsAppendExecutionProvider_TensorRT_V2(session, made));
  } else {
    require(calls.SessionOptionsAppendExecutionProvider(session, name_for_appending(provider.name).c_str(), keys.data(),
                                                        values.data(), keys.size()));
  }
}

std::vector<std::string> available_providers() {
  char** names = nullptr;
  int count = 0;
  ort::check(ort::api().GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  ort::check(ort::api().ReleaseAvailableProviders(names, count));
  return providers;
}

}  // namespace octile
