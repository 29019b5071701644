// The summaries that scripts read.

#include "report/summary_json.h"

#include "report/weights.h"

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
          {"kl_divergence", or_null(output.kl_divergence)},
          {"compared", output.compared},
          {"is_signal", output.is_signal}};
}

Json task_json(const std::optional<TaskFigure>& task) {
  if (!task) return {};
  const bool any = task->samples > 0;
  return {{"name", task->name},
          {"metric", task->metric},
          {"value", any ? Json(task->value) : Json()},
          {"interval", any ? Json{task->interval.low, task->interval.high} : Json()},
          {"samples", task->samples}};
}

Json timing_json(const Timing& timing) {
  Json decoding;
  if (const std::optional<DecodingTime>& step = timing.decoding) {
    decoding = {{"float_ms", step->float_ms},
                {"quantized_ms", step->quantized_ms},
                {"speedup", step->speedup()},
                {"cached_tokens", step->cached_tokens}};
  }
  return {{"threads", timing.threads},
          {"inputs", timing.inputs},
          {"rounds", timing.rounds},
          {"spread", timing.spread},
          {"busy", timing.busy},
          {"noisy", timing.noisy},
          {"float_type", timing.float_type},
          {"float32_ms", or_null(timing.float32_ms)},
          {"decoding", std::move(decoding)}};
}

Json refinement_json(const RefinementOutcome& step) {
  return {{"name", step.name}, {"kept", step.kept}, {"detail", step.detail}};
}

Json candidate_json(const Candidate& each) {
  return {{"name", each.name},
          {"flags", each.flags},
          {"speedup", each.speedup},
          {"sqnr_db", each.sqnr_db},
          {"task", task_json(each.task)}};
}

Json needs_json(const RuntimeNeed& need) {
  return {{"runtime", need.runtime}, {"version", need.version}, {"reason", need.reason}};
}

Json width_json(const WidthShare& each) {
  return {{"width", each.width}, {"weight_bits", each.weight_bits}, {"share", each.share}};
}

Json compilation_json(const Compilation& compiled) {
  return {{"compiler", compiled.compiler},
          {"chip", compiled.chip},
          {"refusal", compiled.refusal},
          {"on_cpu", compiled.on_cpu},
          {"samples", compiled.samples},
          {"simulated_db", or_null(compiled.simulated_db)},
          {"expected_db", or_null(compiled.expected_db)}};
}

Json stage_json(const StageTime& stage) { return {{"stage", stage.stage}, {"seconds", stage.seconds}}; }

Json rule_json(const Preview::Rule& rule) { return {{"rule", rule.rule}, {"nodes", rule.nodes}}; }

Json node_json(const Preview::Node& node) {
  return {{"name", node.name}, {"op", node.op}, {"precision", node.precision}, {"reason", node.reason}};
}

}  // namespace

void add_headline(Json& json, const std::optional<Verification>& given) {
  const Verification check = given.value_or(Verification());
  json["task"] = task_json(check.task);
  json["speedup"] = or_null(check.speedup());
  json["speedup_over_float32"] = or_null(check.speedup_over_float32());
  json["timing_is_noisy"] = check.timing ? Json(check.timing->noisy) : Json();
  json["sqnr_db"] = given ? Json(check.sqnr_db) : Json();
}

Json verification_json(const Verification& check) {
  Json other_metrics = Json::object();
  if (check.task) {
    for (const auto& [metric, value] : check.task->others) other_metrics[metric] = value;
  }
  return {{"runtime", check.runtime},
          {"samples", check.samples},
          {"held_out", check.held_out},
          {"synthetic", check.synthetic},
          {"outputs", array_of(check.outputs, output_json)},
          {"sqnr_db", check.sqnr_db},
          {"float_ms", or_null(check.float_ms)},
          {"quantized_ms", or_null(check.quantized_ms)},
          {"speedup", or_null(check.speedup())},
          {"integer_layers_run", or_null(check.integer_layers_run)},
          {"poor", check.task && check.task->poor},
          {"other_metrics", std::move(other_metrics)},
          {"timing", check.timing ? timing_json(*check.timing) : Json()}};
}

Json harm_json(const LayerHarm& layer) { return {{"node", layer.node}, {"sqnr_db", layer.sqnr_db}}; }

std::string written(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

Json report_json(const Report& report) {
  const std::optional<Verification>& check = report.verification;
  Json json = {{"model", report.model},   {"target", report.target}, {"mode", report.mode},
               {"effort", report.effort}, {"method", report.method}, {"float_bytes", report.float_bytes},
               {"bytes", report.bytes}};
  add_headline(json, check);
  json.update(Json{{"layers", layers_json(report.layers)},
                   {"samples", report.samples},
                   {"samples_available", or_null(report.samples_available)},
                   {"verification", check ? verification_json(*check) : Json()},
                   {"refinements", array_of(report.refinements, refinement_json)},
                   {"worst_layers", array_of(report.worst_layers, harm_json)},
                   {"notes", report.notes},
                   {"warnings", report.warnings},
                   {"stages", array_of(report.stages, stage_json)},
                   {"seconds", report.seconds},
                   {"peak_memory", report.peak_memory},
                   {"candidates", array_of(report.candidates, candidate_json)},
                   {"weights", weights_json(report.weights)},
                   {"needs", report.needs ? needs_json(*report.needs) : Json()},
                   {"widths", array_of(report.widths, width_json)},
                   {"compilation", report.compilation ? compilation_json(*report.compilation) : Json()}});
  return json;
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
