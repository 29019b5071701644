#pragma once

// The rewrites, one file each. Each takes linear time, and says whether it changed anything.

#include "rewrite/rewriting.h"

namespace octile::rewrites {

/// Hard-swish, SiLU and GELU, however they are spelled, become the few nodes that runtimes know.
bool simplify_activations(Rewriting& model);
/// x * HardSigmoid(x) becomes the form that a runtime with a hard-swish of its own fuses into a layer.
bool use_hard_swish(Rewriting& model);
/// GELU, however it is spelled, becomes the operator of opset 20.
bool use_gelu(Rewriting& model);
/// A layer norm that is spelled out becomes the operator of opset 17.
bool fuse_norms(Rewriting& model);
/// The huge constants of attention masks shrink to a number that float16 holds, and are added to the scores.
bool limit_masks(Rewriting& model);
/// A Gather of one fixed position, such as a transformer's first token, becomes a Slice. One whose result has
/// more than four axes takes a flat list of positions.
bool slice_picks(Rewriting& model);
/// Constant scales and shifts go into the convolutions that read them.
bool fold_scales_forward(Rewriting& model);
/// A mean over all positions becomes a GlobalAveragePool, which has an integer kernel.
bool pool_means(Rewriting& model);
/// A GlobalAveragePool becomes two depthwise convolutions, for a compiler that gives a pool its input's coarse scale.
bool convolve_pools(Rewriting& model);
/// Hard-swish, squeeze-and-excitation and the shifts between them take forms that integer Add and Mul can compute.
bool make_gates_integer(Rewriting& model);
/// Channel shuffles move into the order of the weights around them.
bool remove_shuffles(Rewriting& model);
/// A convolution whose output is split becomes one convolution for each part.
bool split_convolutions(Rewriting& model);
/// The four strided slices of YOLO's Focus layer and their convolution become one convolution of stride 2.
bool fold_focus(Rewriting& model);
/// A stride-2 convolution of an image becomes SpaceToDepth and a convolution with four times the channels.
bool stack_stems(Rewriting& model);
/// A 1x1 convolution whose output is turned channels-last becomes a MatMul, which writes floats in that layout.
bool turn_heads(Rewriting& model);
/// A ConvTranspose whose blocks do not overlap becomes a 1x1 convolution and a DepthToSpace.
bool stack_upsampling(Rewriting& model);
/// A MatMul with a constant weight becomes a 1x1 convolution.
bool convolve_products(Rewriting& model);
/// Channels are padded to the multiples that the fast integer kernels need.
bool pad_channels(Rewriting& model);
/// A language model's head, and a table that is tied to it, become one for the common tokens and one for the rest.
bool split_vocabulary(Rewriting& model);

}  // namespace octile::rewrites
