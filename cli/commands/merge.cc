#include "job.h"
#include "octile/statistics.h"
#include "printing.h"

namespace octile::cli {
namespace {

void run_merge(Job& job) {
  for (const std::filesystem::path& part : job.paths("STATS")) job.files().add_input("a statistics file", part);
  job.files().add_output("-o", job.output());
  const Statistics statistics = merge_files(job.paths("STATS"), job.control());
  job.begin_writing();
  statistics.save(job.output());
  job.summarise(to_text(statistics) + "\nSaved " + utf8(job.output()),
                with_member(to_json(statistics), "output", json_string(utf8(job.output()))));
}

Subcommand describe_merge() {
  Parameter output = output_parameter("Where to save the merged statistics.");
  output.required = true;
  return {.name = "merge",
          .summary = "Add statistics files together.",
          .example = "merge shards/*.stats -o all.stats",
          .rank = 11,
          .parameters = {{.name = "STATS", .help = "Files from 'octile calibrate' or 'octile merge'.", .repeats = true},
                         output},
          .run = run_merge};
}

const Registration kMergeCommand(describe_merge);

}  // namespace
}  // namespace octile::cli
