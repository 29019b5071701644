#pragma once

#include <optional>

#include "api/verdict.h"

namespace octile {

/// A result that knows its job, and has no plan yet.
std::shared_ptr<ResultState> start_result(Job& job);

/// Starts the final check on the first `count` kept samples, unless the options turn it off. Call it before the
/// quantized weights exist, so that they and the float model need not be in memory together.
std::optional<Verifier> start_verifier(Job& job, const StatisticsData& statistics, std::size_t count, double products);

/// The last stages: emits the result's plan on the equalised model, checks it and gives the verdict.
void deliver(Job& job, Graph equalised, std::optional<Verifier>& verifier, bool held_out, bool synthetic,
             ResultState& result);

/// The same for nncase's targets: compiles the refined float model, and checks `checked` kept samples in the simulator.
void deliver_kmodel(Job& job, Graph equalised, std::size_t checked, ResultState& result);

}  // namespace octile
