#include "octile/kv_scales.h"

#include "job.h"
#include "printing.h"

namespace octile::cli {
namespace {

void run_kv_scales(Job& job) {
  const std::filesystem::path output = job.output().empty() ? "kv_scales.json" : job.output();
  job.files().add_output("-o", output);
  const bool per_tensor = job.is_on("--per-tensor");
  const KvScales scales = kv_scales(job.path("MODEL"), job.data(), per_tensor, job.options(), job.control());
  job.begin_writing();
  save_kv_scales(scales, output);
  const std::string layers = std::to_string(scales.layers.size()), samples = std::to_string(scales.samples);
  const std::string scheme = per_tensor ? "int8_per_tensor" : "int8_per_channel";
  std::string summary;
  for (const std::string& note : scales.notes) summary += "Note: " + note + "\n";
  summary += "Saved " + utf8(output) + ", for " + layers +
             " layers. Give onnxruntime-genai's builder\n  --extra_options kv_cache_quant_scheme=" + scheme +
             " kv_cache_scale_file=" + utf8(output);
  job.summarise(summary, "{\"output\": " + json_string(utf8(output)) + ", \"scheme\": " + json_string(scheme) +
                             ", \"layers\": " + layers + ", \"samples\": " + samples + "}");
}

Subcommand describe_kv_scales() {
  return {.name = "kv-scales",
          .summary = "Write the scales of a quantized key-value cache, for onnxruntime-genai's builder.",
          .example = "kv-scales smollm/ --data corpus.txt -o kv_scales.json",
          .rank = 90,
          .options = Command::kv_scales,
          .parameters = {{"MODEL", "", "The float decoder, or its folder."},
                         data_parameter(),
                         output_parameter("Where to save the scales. Default: kv_scales.json."),
                         {"--per-tensor", "",
                          "One scale for each layer's keys and one for its values, not one for each channel."}},
          .run = run_kv_scales};
}

const Registration kKvScalesCommand(describe_kv_scales);

}  // namespace
}  // namespace octile::cli
