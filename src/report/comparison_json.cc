#include "report/summary_json.h"

namespace octile {
namespace {

Json layer_json(const LayerError& layer) {
  return {{"node", layer.node},
          {"op", layer.op},
          {"layer", layer.layer},
          {"tensor", layer.tensor},
          {"effect_db", or_null(layer.effect_db)},
          {"alone_db", or_null(layer.alone_db)},
          {"accumulated_db", or_null(layer.accumulated_db)},
          {"rescaled", layer.rescaled},
          {"computed_by", layer.computed_by}};
}

Json clipping_json(const Clipping& site) {
  return {{"node", site.node},
          {"tensor", site.tensor},
          {"range", {site.range.low, site.range.high}},
          {"seen", {site.seen.low, site.seen.high}},
          {"clipped", site.clipped},
          {"histogram", site.histogram}};
}

Json operator_json(const OperatorTime& time) {
  return {{"op", time.op},
          {"float_nodes", time.float_nodes},
          {"float_ms", time.float_ms},
          {"quantized_nodes", time.quantized_nodes},
          {"quantized_ms", time.quantized_ms}};
}

}  // namespace

Json comparison_json(const Comparison& comparison) {
  Json json = {{"float_model", comparison.float_model},
               {"quantized_model", comparison.quantized_model},
               {"float_bytes", comparison.float_bytes},
               {"bytes", comparison.bytes}};
  add_headline(json, comparison.verification);
  json.update(Json{{"verification", verification_json(comparison.verification)},
                   {"layer_samples", comparison.layer_samples},
                   {"effect_samples", comparison.effect_samples},
                   {"worst_layers", array_of(comparison.worst_layers, harm_json)},
                   {"layers", array_of(comparison.layers, layer_json)},
                   {"clipping", array_of(comparison.clipping, clipping_json)},
                   {"operators", array_of(comparison.operators, operator_json)},
                   {"notes", comparison.notes},
                   {"warnings", comparison.warnings}});
  return json;
}

std::string to_json(const Comparison& comparison) { return written(comparison_json(comparison)); }

}  // namespace octile
