#pragma once

// The steps that recipes are made of. options/recipe.cc gives their order.

#include "refine/evidence.h"

namespace octile::steps {

/// Chooses each activation's range from its statistics, and leaves float what cannot have one.
Outcomes calibrate_ranges(Draft& draft, Evidence& evidence);
Outcomes spare_slow(Draft& draft, Evidence& evidence);
Outcomes correct_biases(Draft& draft, Evidence& evidence);
/// Leaves hard-swish and squeeze-and-excitation in float, if the result is not good and gains much by that.
Outcomes use_float_gates(Draft& draft, Evidence& evidence);
Outcomes smoothquant(Draft& draft, Evidence& evidence);
/// Both at once. Nothing if there is nothing to equalise.
Outcomes smoothquant_and_gptq(Draft& draft, Evidence& evidence);
Outcomes gptq(Draft& draft, Evidence& evidence);
/// Measures again the values that equalising changed, and chooses their ranges by the user's method.
Outcomes recalibrate(Draft& draft, Evidence& evidence);
Outcomes use_dynamic_ranges(Draft& draft, Evidence& evidence);
Outcomes clip_ranges(Draft& draft, Evidence& evidence);
/// Leaves float the layers that feed a choice from a codebook if that helps much, and otherwise names them.
Outcomes protect_discrete_choices(Draft& draft, Evidence& evidence);
Outcomes use_float_activations(Draft& draft, Evidence& evidence);
Outcomes unclip_sensitive_ranges(Draft& draft, Evidence& evidence);
Outcomes mix_precisions(Draft& draft, Evidence& evidence);
/// Tries clipping again, if errors that repair has since removed could have hidden its gain.
Outcomes clip_ranges_after_repair(Draft& draft, Evidence& evidence);
/// AWQ, GPTQ and the measuring of sensitivity, in one pass over the model's parts.
Outcomes round_in_parts(Draft& draft, Evidence& evidence);
/// Searches for each 4-bit block's best scale, where `round_in_parts` has not.
Outcomes search_scales(Draft& draft, Evidence& evidence);
/// Raises the most sensitive 4-bit weights to 8 bits, within the size budget.
Outcomes spend_bits(Draft& draft, Evidence& evidence);
/// Gives the nearest codes to the weights that have none for their present scales.
Outcomes round_the_rest(Draft& draft, Evidence& evidence);
/// Stores the large constants that nodes still read as floats in 8 bits, or in 16 where 8 would hurt.
Outcomes store_float_weights(Draft& draft, Evidence& evidence);

}  // namespace octile::steps
