#include "feed/sound.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "data/arrays/array_file.h"
#include "data/content.h"
#include "data/conventions.h"
#include "data/listing.h"
#include "data/source.h"
#include "feed/child.h"
#include "feed/model_config.h"
#include "feed/stored_feeds.h"
#include "feed/streaming.h"

namespace octile {
namespace {

constexpr std::array<std::string_view, 6> kSoundEndings = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff"};
constexpr std::size_t kUsualPieces = 32;

bool lists_sound(const std::filesystem::path& file) {
  constexpr std::size_t kStudiedBytes = 4096;
  const std::string start = lower_case(start_of_text(file, kStudiedBytes));
  return std::ranges::any_of(kSoundEndings,
                             [&](std::string_view ending) { return start.find(ending) != std::string::npos; });
}

/// The options, with a constant for each input that only describes the sound.
Options describing(Options options, const ModelInputs& inputs, const FedInput& sound, const StateLinks& states,
                   std::int64_t rate, std::int64_t length) {
  for (const FedInput* input : inputs.fed()) {
    if (input == &sound || states.contains(input->name)) continue;
    if (lower_case(input->name) == "sr" || mentions(input->name, {"rate"})) {
      options.input.push_back(text("{}={}", input->name, rate));
    } else if (mentions(input->name, {"mask", "len"})) {
      options.input.push_back(text("{}={}", input->name, mentions(input->name, {"mask"}) ? 1 : length));
    } else {
      fail_input("sound feeds only '{0}', and the model also takes '{1}' ({2}). Add --input {1}=VALUE", sound.name,
                 input->name, input->description());
    }
  }
  return with_zero_states(std::move(options), states);
}

class SoundFeeds {
 public:
  SoundFeeds(const FeedContext& context, const ModelInputs& inputs, const FedInput& input)
      : context_(context), inputs_(inputs), input_(input), states_(state_links(context.model, inputs)) {
    const std::optional<int> asked = context.options.sample_length;
    const Dimension last = input.shape ? input.shape->back() : Dimension();
    if (last.known() && asked.value_or(last.size) != last.size)
      fail_input("'{}' has the fixed length {}. Leave --sample-length out", input.name, last.size);
    length_ = last.known() ? last.size : asked.value_or(0);
    if (!states_.empty() && length_ == 0)
      fail_input("'{}' streams, but '{}' does not say the length of a frame. Give it with --sample-length",
                 context.model.facts.label, input.name);
  }

  std::vector<Sample> read(const std::filesystem::path& data, const std::vector<std::filesystem::path>& files) {
    // A spectrum has fewer bins than this, and a fixed stretch of raw sound more samples.
    constexpr std::int64_t kMostBins = 4096;
    const Options& options = context_.options;
    const std::size_t rank = input_.shape ? input_.shape->size() : 2;
    const bool streams = !states_.empty();
    const std::size_t usual = options.effort == Effort::thorough ? 4 * kUsualPieces : kUsualPieces;
    nlohmann::json request = {
        {"name", utf8(data)},
        {"preprocessor", utf8(config_beside(context_.path, context_.monitor).folder / "preprocessor_config.json")},
        {"input", text("'{}' ({})", input_.name, input_.description())},
        {"rank", rank},
        {"may_be_raw",
         rank < 3 || ((*input_.shape)[1].size <= 1 && (!input_.shape->back().known() || length_ > kMostBins))},
        {"rate", options.sample_rate.value_or(0)},
        {"asked_length", options.sample_length.has_value()},
        {"length", streams ? 0 : length_},
        {"count",
         streams ? std::max(usual, options.samples.value_or(0) / kUsualPieces) : options.samples.value_or(usual)}};
    for (const std::filesystem::path& file : files) {
      context_.monitor.files()->add_input("part of the data", file);
      request["files"].push_back(utf8(file));
    }
    const nlohmann::json answer = [&] {
      const Stage stage(context_.monitor, "Reading sound");
      return ask_python("sound_pieces", request, folder_.path(), context_.monitor);
    }();
    rate_ = answer.at("rate");
    return streams ? frames_of(answer.at("pieces")) : pieces_of(answer.at("pieces"));
  }

 private:
  Tensor piece(std::size_t number) const {
    return ArrayFile(folder_.path() / text("{}.npy", number)).arrays().front().read();
  }

  Sample feed_of(const Tensor& sound) const {
    Shape shape = sound.shape();
    while (shape.size() < (input_.shape ? input_.shape->size() : 2)) shape.insert(shape.begin(), 1);
    if (!input_.fits(shape, 1)) {
      fail_input(
          "the sound gives features of shape {}, but '{}' takes {}. Use the model's own preprocessor_config.json",
          shape_text(shape), input_.name, input_.description());
    }
    Sample feed = {{input_.name, converted(sound.reshaped(shape), input_.type)}};
    ModelInputs(context_.model, describing(context_.options, inputs_, input_, states_, rate_, shape.back()))
        .add_constants(feed);
    return feed;
  }

  std::vector<Sample> pieces_of(std::size_t count) const {
    std::vector<Sample> feeds;
    for (std::size_t number = 0; number < count; ++number) {
      context_.monitor.check();
      Tensor sound = piece(number);
      if (sound.shape().size() == 1 && input_.shape && input_.shape->back().known()) {
        std::vector<float> padded = to_floats(sound);
        padded.resize(length_);
        sound = Tensor::of({length_}, padded);
      }
      feeds.push_back(put_aside(feed_of(sound)));
    }
    return feeds;
  }

  std::vector<Sample> frames_of(std::size_t count) const {
    Tensor sound = zeros(DataType::float32, {0});
    std::size_t number = 0;
    std::int64_t at = 0;
    const auto next = [&]() -> std::optional<Frame> {
      for (; at + length_ > sound.shape().front(); at = 0) {
        if (number == count) return std::nullopt;
        sound = piece(number++);
      }
      const Tensor frame = sound.rows(std::exchange(at, at + length_), length_);
      return Frame{feed_of(Tensor::copy_of(frame.type(), frame.shape(), frame.bytes())), at == length_};
    };
    std::vector<Sample> frames =
        with_states_fed_back(next, context_.options.samples.value_or(kDefaultSamples), states_, context_);
    if (frames.empty()) fail_input("no recording is as long as one frame of {} samples. Give longer ones", length_);
    return frames;
  }

  const FeedContext& context_;
  const ModelInputs& inputs_;
  const FedInput& input_;
  StateLinks states_;
  TemporaryFolder folder_;
  std::int64_t length_ = 0, rate_ = 0;  // the length is 0 where it is open
};

}  // namespace

const FedInput* find_sound_input(const ModelInputs& inputs) {
  for (const FedInput* input : inputs.fed()) {
    const std::size_t rank = input->shape ? input->shape->size() : 2;
    if (is_float(input->type) && !is_auxiliary(*input)) return rank >= 1 && rank <= 3 ? input : nullptr;
  }
  return nullptr;
}

std::vector<std::filesystem::path> sound_files(const std::filesystem::path& data, Monitor& monitor) {
  std::vector<std::filesystem::path> files = files_ending_in(data, kSoundEndings, monitor);
  std::error_code absent;
  const bool is_list = files.empty() && std::filesystem::is_regular_file(data, absent) &&
                       content_of(data) == Content::other && lists_sound(data);
  if (is_list) files = files_listed_in(data, monitor);
  const bool lists_arrays = is_list && content_of(files.front()) != Content::other;
  return lists_arrays ? std::vector<std::filesystem::path>() : files;
}

std::vector<Sample> feeds_from_sound(const std::filesystem::path& data, const std::vector<std::filesystem::path>& files,
                                     const FeedContext& context) {
  const ModelInputs inputs(context.model, context.options);
  return SoundFeeds(context, inputs, *find_sound_input(inputs)).read(data, files);
}

}  // namespace octile
