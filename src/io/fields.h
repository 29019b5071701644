#pragma once

// The field numbers of onnx.proto, by message.

namespace octile::field {

namespace model {
inline constexpr int kIrVersion = 1, kGraph = 7, kOpset = 8, kMetadata = 14, kTraining = 20, kFunction = 25;
}
namespace opset {
inline constexpr int kDomain = 1, kVersion = 2;
}
namespace entry {
inline constexpr int kKey = 1, kValue = 2;
}
namespace graph {
inline constexpr int kNode = 1, kName = 2, kInitializer = 5, kDoc = 10, kInput = 11, kOutput = 12, kValueInfo = 13,
                     kSparseInitializer = 15, kMetadata = 16;
}
namespace function {
inline constexpr int kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10, kDefault = 11,
                     kOverload = 13;
}
namespace node {
inline constexpr int kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5, kDomain = 7, kOverload = 8;
}
namespace attribute {
inline constexpr int kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7, kInts = 8,
                     kStrings = 9, kType = 20, kReference = 21, kSparseTensor = 22;
/// For the kinds from kFloat to kStrings, the value of the field kType is the number of their own field, less this.
inline constexpr int kTypeOffset = 1;
}  // namespace attribute
namespace tensor {
inline constexpr int kDims = 1, kType = 2, kFloats = 4, kInt32s = 5, kInt64s = 7, kName = 8, kRaw = 9, kDoubles = 10,
                     kUint64s = 11, kExternal = 13, kLocation = 14;
}
namespace sparse {
inline constexpr int kValues = 1, kIndices = 2, kDims = 3;
}
namespace value_info {
inline constexpr int kName = 1, kType = 2;
}
namespace type {
inline constexpr int kTensor = 1;               // of TypeProto
inline constexpr int kElement = 1, kShape = 2;  // of TypeProto.Tensor
inline constexpr int kDimension = 1;            // of TensorShapeProto
inline constexpr int kSize = 1, kSymbol = 2;    // of TensorShapeProto.Dimension
}  // namespace type

}  // namespace octile::field
