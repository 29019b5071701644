#include "refine/round/part_checkpoint.h"

#include "base/text.h"
#include "data/content.h"
#include "data/source.h"
#include "graph/spill.h"
#include "plan/file/archive.h"

namespace octile {
namespace {

constexpr std::string_view kWalkMagic = "octile parts 1\n", kWeightMagic = "octile weight 1\n";
constexpr auto kLeastInterval = std::chrono::seconds(2);
// Saving takes at most about one part in this many of the time.
constexpr int kSavingShare = 10;

void describe_weight(auto& io, Weight& weight) {
  Rounded& rounded = *weight.rounded;
  io(weight.format->half_scales, weight.factors, rounded.quantizer, rounded.codes, rounded.noise, rounded.weight_noise,
     rounded.spilled_scales, rounded.spilled_zero_points);
}

void describe_walk(auto& io, auto& state) { io(state.parts_done, state.samples, state.input_edits, state.gains); }

std::filesystem::path weights_folder_of(std::filesystem::path path) { return path.concat(".weights"); }

}  // namespace

void remove_saved_weights(const std::filesystem::path& path) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(weights_folder_of(path), ignored)) {
    if (start_of_text(entry.path(), kWeightMagic.size()) == kWeightMagic)
      std::filesystem::remove(entry.path(), ignored);
  }
  if (std::filesystem::is_directory(weights_folder_of(path), ignored))
    std::filesystem::remove(weights_folder_of(path), ignored);
}

PartCheckpoint::PartCheckpoint(std::filesystem::path path, std::string model, const std::string& settings,
                               const Draft& draft, const std::vector<Sample>& samples)
    : path_(std::move(path)),
      model_(std::move(model)),
      options_(hash_text(settings)),
      next_save_(Clock::now() + kLeastInterval) {
  for (const Sample& sample : samples) data_ = hash_text(std::to_string(hash_sample(sample)), data_);
  for (const Weight& weight : draft.weights) {
    const WeightFormat format = weight.format.value_or(WeightFormat{});
    options_ = hash_text(text("{} {} {} {} {}", weight.readers.front().node, format.describe(), name_of(format.type),
                              format.half_scales, weight.wider.has_value()),
                         options_);
  }
}

void PartCheckpoint::save_if_due(const WalkState& state, Draft& draft, Monitor& monitor) {
  const Clock::time_point start = Clock::now();
  if (start < next_save_) return;
  monitor.files()->require_unchanged();
  try {
    save(state, draft);
    next_save_ = Clock::now() + std::max<Clock::duration>(kLeastInterval, kSavingShare * (Clock::now() - start));
  } catch (const Error& error) {
    monitor.warn(text("this run cannot be resumed: {}", error.what()));
    next_save_ = Clock::time_point::max();
  }
}

void PartCheckpoint::save(const WalkState& state, Draft& draft) {
  std::error_code shown_by_writing;
  std::filesystem::create_directory(weights_folder_of(path_), shown_by_writing);
  for (std::size_t index = 0; index < draft.weights.size(); ++index) {
    Weight& weight = draft.weights[index];
    if (!weight.format || !weight.rounded || saved_.contains(std::to_string(index))) continue;
    AtomicFile file(weights_folder_of(path_) / std::to_string(index));
    ArchiveWriter writer(file, kWeightMagic);
    describe_weight(writer, weight);
    file.commit();
    saved_[std::to_string(index)] = writer.hash;
  }
  AtomicFile file(path_);
  ArchiveWriter writer(file, kWalkMagic);
  writer(model_, data_, options_, saved_);
  describe_walk(writer, state);
  writer(std::uint64_t{writer.hash});
  file.commit();
}

void PartCheckpoint::restore(WalkState& state, Draft& draft, Monitor& monitor) {
  std::error_code unreadable;
  if (!std::filesystem::exists(path_, unreadable))
    return monitor.warn(text("there is no checkpoint '{}', so rounding starts from the first layer", utf8(path_)));
  const std::string damaged =
      text("the checkpoint '{}' is damaged, or is of another mode. Run without --resume to start again", utf8(path_));
  ArchiveReader reader(path_, {kWalkMagic}, damaged);
  std::string model;
  std::uint64_t data = 0, options = 0, stated_hash = 0;
  reader(model, data, options, saved_);
  describe_walk(reader, state = {});
  const std::uint64_t hash = reader.hash;
  reader(stated_hash);
  reader.require(hash == stated_hash);
  const char* other = model != model_       ? "another model"
                      : options != options_ ? "other options"
                      : data != data_       ? "other data"
                                            : nullptr;
  if (other != nullptr)
    fail_input("the checkpoint '{}' was made with {}. Run without --resume to start again", utf8(path_), other);

  // What was read lies in the checkpoint's files, which the next save replaces.
  const auto detach = [](Tensor& tensor) {
    if (tensor.defined()) tensor = spilled(Tensor::copy_of(tensor.type(), tensor.shape(), tensor.bytes()));
  };
  for (Sample& sample : state.samples) {
    for (auto& entry : sample) detach(entry.second);
  }
  for (std::size_t index = 0; index < draft.weights.size(); ++index) {
    const auto found = saved_.find(std::to_string(index));
    if (found == saved_.end()) continue;
    monitor.check();
    reader.require(std::filesystem::exists(weights_folder_of(path_) / found->first, unreadable));
    ArchiveReader own(weights_folder_of(path_) / found->first, {kWeightMagic}, damaged);
    Rounded& rounded = draft.weights[index].rounded.emplace();
    describe_weight(own, draft.weights[index]);
    own.require(own.hash == found->second);
    for (Tensor* tensor : {&rounded.codes, &rounded.spilled_scales, &rounded.spilled_zero_points}) detach(*tensor);
  }
  monitor.note(text("resumed after {}", counted(saved_.size(), "rounded weight")));
}

}  // namespace octile
