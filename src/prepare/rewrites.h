#pragma once

// The rewrites that `prepare` is made of, one file each. All reach into bodies and take linear time.
// Those that return a bool say whether they changed the opset, a type or a weight.

#include <cstdint>

#include "base/monitor.h"
#include "graph/graph.h"
#include "prepare/prepare.h"
#include "runtime/session.h"

namespace octile {

/// Makes a model that computes in 16-bit floats compute in float32, between Casts at its inputs and outputs.
HalfFloats widen_half_floats(Graph& graph);

/// Computes what does not depend on the model's inputs, known sizes included, and infers all shapes on the way.
void fold_constants(Graph& graph, const SessionSettings& settings, Monitor& monitor);

/// Throws for a node that has no equal in the new opset. Needs ranks.
bool convert_opset(Graph& graph, std::int64_t target, Monitor& monitor);

/// For a target of opset 19 or later. Throws for a node that only the model's own opset has.
bool lower_opset(Graph& graph, std::int64_t target);

/// ONNX Runtime's fused operators give up their weights to plain layers and tables. Needs opset 13.
bool unfuse_operators(Graph& graph);

/// An Einsum with a weight, and a MatMul whose weight is on the left or has extra axes, become a MatMul with a matrix
/// on the right. Constants must be folded afterwards.
bool normalise_products(Graph& graph);

/// Weights that pass through Q and DQ are stored as their codes, with the DQ right before their layer.
bool fold_trained_weights(Graph& graph, const SessionSettings& settings);
/// Weights that came in 8 bits become floats again, in layers whose inputs are not quantized.
bool restore_weights(Graph& graph, const SessionSettings& settings);

/// Large constants with equal contents become one.
void merge_equal_weights(Graph& graph);

/// Identity, Dropout and Cast to the same type.
void drop_pass_throughs(Graph& graph);

/// A constant zero Pad becomes the padding of the Conv that reads it.
void fold_pads(Graph& graph);

/// A matrix MatMul and the Add of its bias become a Gemm. Every Gemm gets a bias of one axis, and no alpha or beta.
bool normalise_gemms(Graph& graph);

/// Batch norms, and constant scales and shifts by channel, go into the layer before them.
bool fold_scales(Graph& graph, Monitor& monitor);

}  // namespace octile
