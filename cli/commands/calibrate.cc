#include "checkpoint.h"
#include "job.h"
#include "octile/statistics.h"
#include "printing.h"

namespace octile::cli {
namespace {

/// Shards get names of their own, so that the jobs of an array can share a folder.
std::filesystem::path default_statistics_path(const std::filesystem::path& model, const Options& options) {
  return model.stem().concat(options.shard ? "." + std::to_string(options.shard->index) + ".stats" : ".stats");
}

void run_calibrate(Job& job) {
  const std::filesystem::path model = job.path("MODEL");
  Options options = job.options();
  const std::filesystem::path output = job.output().empty() ? default_statistics_path(model, options) : job.output();
  const Checkpoint checkpoint(options, job.data(), output);
  job.files().add_output("-o", output);

  const Statistics statistics = calibrate(model, job.data(), options, job.control());
  job.begin_writing();
  statistics.save(output);
  checkpoint.remove();
  job.summarise(to_text(statistics) + "\nSaved " + utf8(output),
                with_member(to_json(statistics), "output", json_string(utf8(output))));
}

Subcommand describe_calibrate() {
  return {.name = "calibrate",
          .summary = "Gather a model's statistics into a file, for any target and method.",
          .example = "calibrate model.onnx --data samples/ --shard 3/8 -o 3.stats",
          .rank = 10,
          .options = Command::calibrate,
          .parameters = {{"MODEL", "", "The float ONNX model."},
                         data_parameter(),
                         output_parameter("Where to save the statistics. Default: the model's name with .stats, or "
                                          ".I.stats for a shard, in the current folder.")},
          .run = run_calibrate};
}

const Registration kCalibrateCommand(describe_calibrate);

}  // namespace
}  // namespace octile::cli
