#include <algorithm>

#include "base/text.h"
#include "plan/file/archive.h"
#include "plan/file/plan_file.h"

namespace octile {

void describe(auto& io, std::type_identity<SavedPlan>, auto& saved) {
  auto& plan = saved.plan;
  io(saved.options, saved.target_file, plan.target, plan.model, plan.decisions, plan.sites, plan.quantizers,
     plan.ranges, plan.equalisation, plan.bias_shifts);
}

namespace {

constexpr std::string_view kMagic = "octile plan data 2\n";
// Version 1 ends before the fields of `describe_additions`.
constexpr std::string_view kFirstMagic = "octile plan data 1\n";

void describe_additions(auto& io, auto& plan) {
  io(plan.rewrites, plan.exposes_layers, plan.float_type, plan.float32_nodes, plan.wide_weights);
}

bool is_consistent(const Plan& plan) {
  const auto fits = [&](const Site& site) {
    if (site.quantizer >= plan.quantizers.size()) return false;
    return plan.quantizers[site.quantizer].kind == QuantizerKind::activation || !site.readers.empty();
  };
  const auto complete = [&](const Quantizer& quantizer) {
    const bool paired = quantizer.zero_points.size() == quantizer.scales.size() ||
                        (quantizer.granularity == Granularity::block && quantizer.zero_points.empty());
    return paired && (quantizer.dynamic || !quantizer.scales.empty()) &&
           std::ranges::all_of(quantizer.sites, [&](std::size_t site) { return site < plan.sites.size(); });
  };
  return std::ranges::all_of(plan.sites, fits) && std::ranges::all_of(plan.quantizers, complete);
}

}  // namespace

std::uint64_t write_plan_data(const SavedPlan& saved, AtomicFile& file) {
  ArchiveWriter encoder(file, kMagic);
  encoder(saved);
  describe_additions(encoder, saved.plan);
  return encoder.hash;
}

std::uint64_t read_plan_data(const std::filesystem::path& path, SavedPlan& saved) {
  ArchiveReader decoder(path, {kMagic, kFirstMagic},
                        text("its data file '{}' is damaged. Save the plan again", utf8(path)));
  decoder(saved);
  saved.plan.exposes_layers = false;
  if (!decoder.starts_with(kFirstMagic)) describe_additions(decoder, saved.plan);
  decoder.require(decoder.at_end() && is_consistent(saved.plan));
  return decoder.hash;
}

}  // namespace octile
