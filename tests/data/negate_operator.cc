// A library of one custom operator for ONNX Runtime, org.example.Negate. The tests compile it.

#include <onnxruntime_c_api.h>

#include <cstdint>

namespace {

constexpr int kApiVersion = 20;
constexpr size_t kMostRank = 8;
const OrtApi* api = nullptr;

OrtStatus* negate(void* /*kernel*/, OrtKernelContext* context) {
  const OrtValue* input = nullptr;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  size_t rank = 0, count = 0;
  int64_t shape[kMostRank] = {};
  if (OrtStatus* failed = api->KernelContext_GetInput(context, 0, &input)) return failed;
  if (OrtStatus* failed = api->GetTensorTypeAndShape(input, &info)) return failed;
  api->ReleaseStatus(api->GetDimensionsCount(info, &rank));
  api->ReleaseStatus(api->GetDimensions(info, shape, kMostRank));
  api->ReleaseStatus(api->GetTensorShapeElementCount(info, &count));
  api->ReleaseTensorTypeAndShapeInfo(info);

  OrtValue* output = nullptr;
  void *from = nullptr, *to = nullptr;
  if (OrtStatus* failed = api->KernelContext_GetOutput(context, 0, shape, rank, &output)) return failed;
  if (OrtStatus* failed = api->GetTensorMutableData(const_cast<OrtValue*>(input), &from)) return failed;
  if (OrtStatus* failed = api->GetTensorMutableData(output, &to)) return failed;
  for (size_t i = 0; i < count; ++i) static_cast<float*>(to)[i] = -static_cast<const float*>(from)[i];
  return nullptr;
}

OrtCustomOp describe() {
  using Op = const OrtCustomOp*;
  OrtCustomOp op{};
  op.version = kApiVersion;
  op.GetName = [](Op) { return "Negate"; };
  op.GetExecutionProviderType = [](Op) -> const char* { return nullptr; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](Op) -> size_t { return 1; };
  op.GetInputType = op.GetOutputType = [](Op, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
  op.GetInputCharacteristic = op.GetOutputCharacteristic = [](Op, size_t) { return INPUT_OUTPUT_REQUIRED; };
  op.GetInputMemoryType = [](Op, size_t) { return OrtMemTypeDefault; };
  op.CreateKernelV2 = [](Op, const OrtApi*, const OrtKernelInfo*, void**) -> OrtStatus* { return nullptr; };
  op.KernelComputeV2 = negate;
  op.KernelDestroy = [](void*) {};
  return op;
}

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static const OrtCustomOp op = describe();
  api = base->GetApi(kApiVersion);
  OrtCustomOpDomain* domain = nullptr;
  if (OrtStatus* failed = api->CreateCustomOpDomain("org.example", &domain)) return failed;
  if (OrtStatus* failed = api->CustomOpDomain_Add(domain, &op)) return failed;
  return api->AddCustomOpDomain(options, domain);
}
