#include "runtime/tap_operator.h"

#include <algorithm>

namespace octile {
namespace {

using ort::api;

constexpr const char* kObserve = "Observe";
constexpr const char* kRewrite = "Rewrite";

thread_local TapRun* current_run = nullptr;

void compute(const Tap& tap, OrtKernelContext* kernel) {
  const OrtValue* input = nullptr;
  ort::check(api().KernelContext_GetInput(kernel, 0, &input));
  OrtTensorTypeAndShapeInfo* made = nullptr;
  ort::check(api().GetTensorTypeAndShape(input, &made));
  const ort::Owned<OrtTensorTypeAndShapeInfo> info(made, api().ReleaseTensorTypeAndShapeInfo);
  std::size_t rank = 0;
  ort::check(api().GetDimensionsCount(made, &rank));
  Shape shape(rank);
  ort::check(api().GetDimensions(made, shape.data(), rank));

  OrtValue* output = nullptr;
  ort::check(api().KernelContext_GetOutput(kernel, 0, shape.data(), rank, &output));
  const std::size_t count = element_count(shape);
  if (count == 0) return;
  void* from = nullptr;
  void* to = nullptr;
  ort::check(api().GetTensorMutableData(const_cast<OrtValue*>(input), &from));
  ort::check(api().GetTensorMutableData(output, &to));

  const std::span out(static_cast<float*>(to), count);
  // The buffer is another for a graph's output, and for a rewrite of a value that others still read.
  if (from != to) std::copy_n(static_cast<const float*>(from), count, out.data());
  // Constant folding can call a tap while the session loads, outside any run.
  if (current_run == nullptr) return;
  if (tap.rewrite) return tap.rewrite({out, shape}, out, current_run->context);
  tap.observe({out, shape}, current_run->context);
}

OrtStatus* ORT_API_CALL compute_kernel(void* tap, OrtKernelContext* kernel) {
  try {
    compute(*static_cast<const Tap*>(tap), kernel);
    return nullptr;
  } catch (...) {
    if (current_run != nullptr) current_run->failure = std::current_exception();
    return api().CreateStatus(ORT_FAIL, "a tap failed");
  }
}

OrtStatus* ORT_API_CALL create_kernel(const OrtCustomOp* op, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
  std::int64_t index = 0;
  if (OrtStatus* failed = api().KernelInfoGetAttribute_int64(info, "tap", &index)) return failed;
  *kernel = const_cast<Tap*>(&(*static_cast<const TapOperators::Operator*>(op)->taps)[index]);
  return nullptr;
}

std::size_t ORT_API_CALL alias_first(int** inputs, int** outputs) {
  static int first = 0;
  *inputs = *outputs = &first;
  return 1;
}

TapOperators::Operator make_operator(const char* name, const std::vector<Tap>& taps) {
  using Op = const OrtCustomOp*;
  TapOperators::Operator op{{}, &taps, name};
  op.version = ort::kApiVersion;
  op.GetName = [](Op self) { return static_cast<const TapOperators::Operator*>(self)->name; };
  op.GetExecutionProviderType = [](Op) -> const char* { return nullptr; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](Op) -> std::size_t { return 1; };
  op.GetInputType = op.GetOutputType = [](Op, std::size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
  op.GetInputCharacteristic = op.GetOutputCharacteristic = [](Op, std::size_t) { return INPUT_OUTPUT_REQUIRED; };
  op.GetInputMemoryType = [](Op, std::size_t) { return OrtMemTypeDefault; };
  op.GetVariadicInputMinArity = op.GetVariadicOutputMinArity = [](Op) { return 1; };
  op.GetVariadicInputHomogeneity = op.GetVariadicOutputHomogeneity = [](Op) { return 1; };
  op.GetStartVersion = [](Op) { return 1; };
  op.GetEndVersion = [](Op) { return 1 << 30; };
  op.CreateKernelV2 = create_kernel;
  op.KernelComputeV2 = compute_kernel;
  op.KernelDestroy = [](void*) {};
  if (name == kObserve) {
    op.GetAliasMap = alias_first;
    op.ReleaseAliasMap = [](int*, int*) {};
  } else {
    op.GetMayInplace = alias_first;
    op.ReleaseMayInplace = [](int*, int*) {};
  }
  return op;
}

OrtCustomOpDomain* create_domain() {
  OrtCustomOpDomain* domain = nullptr;
  ort::check(api().CreateCustomOpDomain(kTapDomain, &domain));
  return domain;
}

}  // namespace

void insert_taps(Graph& graph, const std::vector<Tap>& taps) {
  for (std::size_t index = 0; index < taps.size(); ++index) {
    const Tap& tap = taps[index];
    const std::string name = graph.value(tap.value).name() + "_tap";
    const BlockId block = graph.block_of(tap.value);
    ValueId from = tap.value;
    ValueId to = tap.value;
    if (tap.readers.empty() && graph.producer(tap.value) != nullptr) {
      // Scan needs the shapes of its body's outputs, and the runtime is told those only for a tap's inner output.
      if (block != kMainBlock && graph.value(tap.value).is_output()) {
        to = graph.detach_producer(tap.value, name + "_output");
        graph.add_node(block, name + "_output", "Identity", {to}, {tap.value});
      }
      from = graph.detach_producer(to, name);
    } else {
      to = graph.add_value_like(tap.value, name);
      if (tap.readers.empty()) graph.replace_uses(tap.value, to);
      for (const Use use : tap.readers) {
        from = graph.node(use.node).input(use.input);  // an earlier tap may stand there already
        graph.set_input(use.node, use.input, to);
      }
    }
    graph.value(from).type = graph.value(to).type = DataType::float32;
    graph.add_node(block, name, tap.rewrite ? kRewrite : kObserve, {from}, {to},
                   {{"tap", static_cast<std::int64_t>(index)}}, kTapDomain);
  }
}

TapRun::TapRun(void* run_context) : context(run_context), outer(current_run) { current_run = this; }

TapRun::~TapRun() { current_run = outer; }

TapOperators::TapOperators(std::vector<Tap> taps)
    : taps_(std::move(taps)),
      observe_(make_operator(kObserve, taps_)),
      rewrite_(make_operator(kRewrite, taps_)),
      domain_(create_domain(), api().ReleaseCustomOpDomain) {
  ort::check(api().CustomOpDomain_Add(domain_.get(), &observe_));
  ort::check(api().CustomOpDomain_Add(domain_.get(), &rewrite_));
}

}  // namespace octile
