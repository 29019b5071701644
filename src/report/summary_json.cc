// The summaries that scripts read.

#include "report/summary_json.h"

namespace octile {
namespace {

Json layers_json(const LayerCounts& layers) {
  return {{"integer", layers.integer}, {"weights_only", layers.weights_only}, {"floating", layers.floating}};
}

Json output_json(const OutputFidelity& output) {
  const bool has_parts = !output.worst_part.empty();
  return {{"name", output.name},
          {"sqnr_db", output.sqnr_db},
          {"cosine", output.cosine},
          {"worst_part", has_parts ? Json(output.worst_part) : Json()},
          {"worst_part_db", has_parts ? Json(output.worst_part_db) : Json()},
          {"top1_agreement", or_null(output.top1_agreement)},
          {"kl_divergence", or_null(output.kl_divergence)}};
}

Json refinement_json(const RefinementOutcome& step) {
  return {{"name", step.name}, {"kept", step.kept}, {"detail", step.detail}};
}

Json stage_json(const StageTime& stage) { return {{"stage", stage.stage}, {"seconds", stage.seconds}}; }

Json rule_json(const Preview::Rule& rule) { return {{"rule", rule.rule}, {"nodes", rule.nodes}}; }

Json node_json(const Preview::Node& node) {
  return {{"name", node.name}, {"op", node.op}, {"precision", node.precision}, {"reason", node.reason}};
}

}  // namespace

Json verification_json(const Verification& check) {
  return {{"runtime", check.runtime},
          {"samples", check.samples},
          {"held_out", check.held_out},
          {"synthetic", check.synthetic},
          {"outputs", array_of(check.outputs, output_json)},
          {"sqnr_db", check.sqnr_db},
          {"float_ms", or_null(check.float_ms)},
          {"quantized_ms", or_null(check.quantized_ms)},
          {"speedup", or_null(check.speedup())},
          {"integer_layers_run", or_null(check.integer_layers_run)}};
}

Json harm_json(const LayerHarm& layer) { return {{"node", layer.node}, {"sqnr_db", layer.sqnr_db}}; }

std::string written(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

Json report_json(const Report& report) {
  const std::optional<Verification>& check = report.verification;
  return {{"model", report.model},
          {"target", report.target},
          {"mode", report.mode},
          {"effort", report.effort},
          {"method", report.method},
          {"float_bytes", report.float_bytes},
          {"bytes", report.bytes},
          {"speedup", check ? or_null(check->speedup()) : Json()},
          {"sqnr_db", check ? Json(check->sqnr_db) : Json()},
          {"layers", layers_json(report.layers)},
          {"samples", report.samples},
          {"samples_available", or_null(report.samples_available)},
          {"verification", check ? verification_json(*check) : Json()},
          {"refinements", array_of(report.refinements, refinement_json)},
          {"worst_layers", array_of(report.worst_layers, harm_json)},
          {"notes", report.notes},
          {"warnings", report.warnings},
          {"stages", array_of(report.stages, stage_json)},
          {"seconds", report.seconds},
          {"peak_memory", report.peak_memory}};
}

std::string to_json(const Report& report) { return written(report_json(report)); }

std::string to_json(const Preview& preview) {
  return written({{"target", preview.target},
                  {"layers", layers_json(preview.layers)},
                  {"memory_needed", preview.memory_needed},
                  {"memory_allowed", preview.memory_allowed},
                  {"shapes_known", preview.shapes_known},
                  {"rules", array_of(preview.rules, rule_json)},
                  {"nodes", array_of(preview.nodes, node_json)}});
}

}  // namespace octile
