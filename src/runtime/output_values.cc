#include "runtime/output_values.h"

#include <algorithm>
#include <vector>

namespace octile {
namespace {

ONNXType kind_of(const OrtValue* value) {
  int is_set = 0;
  if (value != nullptr) ort::check(ort::api().HasValue(value, &is_set));
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  if (is_set != 0) ort::check(ort::api().GetValueType(value, &kind));
  return kind;
}

Tensor view_of_tensor(OrtValue* value, std::shared_ptr<const void> owner) {
  OrtTensorTypeAndShapeInfo* made = nullptr;
  ort::check(ort::api().GetTensorTypeAndShape(value, &made));
  const ort::Owned<OrtTensorTypeAndShapeInfo> info(made, ort::api().ReleaseTensorTypeAndShapeInfo);
  ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  ort::check(ort::api().GetTensorElementType(made, &element));
  const auto type = static_cast<DataType>(element);
  if (bits_of(type) == 0) return {};
  std::size_t rank = 0;
  ort::check(ort::api().GetDimensionsCount(made, &rank));
  Shape shape(rank);
  ort::check(ort::api().GetDimensions(made, shape.data(), rank));
  void* data = nullptr;
  ort::check(ort::api().GetTensorMutableData(value, &data));
  return {type, std::move(shape), data, std::move(owner)};
}

Tensor copy_of_tensor(OrtValue* value) {
  const Tensor view = view_of_tensor(value, nullptr);
  return view.defined() ? Tensor::copy_of(view.type(), view.shape(), view.bytes()) : Tensor();
}

Tensor copy_of_member(const OrtValue* container, std::size_t index) {
  OrtAllocator* allocator = nullptr;
  ort::check(ort::api().GetAllocatorWithDefaultOptions(&allocator));
  OrtValue* made = nullptr;
  ort::check(ort::api().GetValue(container, static_cast<int>(index), allocator, &made));
  const ort::Owned<OrtValue> member(made, ort::api().ReleaseValue);
  return copy_out(made);
}

Tensor copy_of_sequence(const OrtValue* sequence) {
  std::size_t count = 0;
  ort::check(ort::api().GetValueCount(sequence, &count));
  if (count == 0) return Tensor::allocate(DataType::float32, {0});
  std::vector<Tensor> elements;
  std::int64_t values = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Tensor& element = elements.emplace_back(copy_of_member(sequence, i));
    if (bits_of(element.type()) < 8) return {};
    values += static_cast<std::int64_t>(element.size());
  }
  Shape shape = elements.front().shape();
  const bool alike = std::ranges::all_of(elements, [&](const Tensor& each) { return each.shape() == shape; });
  shape.insert(shape.begin(), static_cast<std::int64_t>(count));
  Tensor all = Tensor::allocate(elements.front().type(), alike ? shape : Shape{values});
  auto out = all.writable_bytes().begin();
  for (const Tensor& element : elements) out = std::ranges::copy(element.bytes(), out).out;
  return all;
}

}  // namespace

Tensor copy_out(OrtValue* value) {
  const ONNXType kind = kind_of(value);
  if (kind == ONNX_TYPE_TENSOR) return copy_of_tensor(value);
  if (kind == ONNX_TYPE_SEQUENCE) return copy_of_sequence(value);
  // A map's members are its keys and its values.
  return kind == ONNX_TYPE_MAP ? copy_of_member(value, 1) : Tensor();
}

Tensor borrow_out(const std::shared_ptr<OrtValue>& value) {
  return kind_of(value.get()) == ONNX_TYPE_TENSOR ? view_of_tensor(value.get(), value) : copy_out(value.get());
}

}  // namespace octile
