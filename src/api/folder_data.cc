#include "api/folder_data.h"

#include <algorithm>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "calibrate/sample_sizes.h"
#include "data/source.h"
#include "feed/feeds.h"
#include "feed/stored_feeds.h"
#include "graph/convert.h"
#include "graph/parts.h"
#include "options/fields.h"
#include "options/recipe.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

// Each sample of an encoder is decoded, which takes far longer than one run.
constexpr std::size_t kUsualTranscripts = 32, kMostChecked = 8;

Options for_inputs_of(const ModelFile& file, Options options) {
  std::erase_if(options.input, [&](const std::string& setting) {
    return !takes_input(file.graph, setting.substr(0, setting.rfind('=')));
  });
  return options;
}

class Sharer {
 public:
  Sharer(const FolderLayout& layout, const Options& options, FolderUse use, Monitor& monitor)
      : layout_(layout), options_(options), use_(use), monitor_(monitor) {
    session_ = {.threads = allowed_threads(options), .op_libraries = options.op_library, .stop = monitor.stop_token()};
    for (const ModelFile& file : layout.models) shared_.files[&file].why_none = "the data does not feed it";
  }

  FolderData share(const Data& data) && {
    if (data.empty()) {
      for (auto& entry : shared_.files) entry.second.why_none = "there is no data";
    } else if (give_own_folders(data)) {
      return std::move(shared_);
    } else if (layout_.models.size() == 1) {
      shared_.files.begin()->second = {data, true};
    } else if (layout_.encoder != nullptr) {
      run_encoder_and_decoder(data);
    } else {
      give_to_all_that_take(data);
    }
    return std::move(shared_);
  }

 private:
  FeedContext context_for(const ModelFile& file, const Options& options) const {
    const auto admit = [&](const Sample& feed) {
      choose_resources(needs_on(file.graph, feed, session_, allowed_memory(options), monitor_), options,
                       monitor_.stop_token());
    };
    return {file.graph, file.path, options, session_, monitor_, admit};
  }

  Steps steps_of(const ModelFile& file) const {
    // By default a decoder's weights alone are quantized.
    Options chosen = options_;
    if (chosen.mode == Mode::automatic) chosen.mode = Mode::weights8;
    return use_ == FolderUse::calibrating ? steps_for(chosen, file.graph) : Steps::none;
  }

  /// A recording of a pipeline has a folder for each model, named after its file.
  bool give_own_folders(const Data& data) {
    bool found = false;
    for (const ModelFile& file : layout_.models) {
      const fs::path own = data.path / fs::path(file.name).replace_extension();
      std::error_code absent;
      for (const fs::path& folder : {own, data.path / file.name.stem()}) {
        if (data.path.empty() || !fs::is_directory(folder, absent)) continue;
        shared_.files[&file] = {folder, true};
        found = true;
        break;
      }
    }
    return found;
  }

  void give_to_all_that_take(const Data& data) {
    if (data.reader)
      fail_input("'{}' holds several models, so the data must be a path that each can read", utf8(layout_.root));
    std::optional<Error> refusal;
    bool taken = false;
    for (const ModelFile& file : layout_.models) {
      const Options own = for_inputs_of(file, options_);
      try {
        const Data feeds = feeds_for(data, context_for(file, own), steps_of(file));
        Monitor silent({.stop = monitor_.stop_token()});
        if (!feeds.reader) open_source(feeds, file.graph, own, silent)->next().value().load();
        shared_.files[&file] = {feeds, !feeds.reader};
        taken = true;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::input) throw;
        if (!refusal || file.role == ModelFile::Role::decoder)
          refusal = Error(error.kind(), text("{}: {}", file.label(), error.what()));
      }
    }
    if (!taken && refusal) throw Error(*refusal);
  }

  std::vector<Sample> feeds_of_encoder(const Data& data) const {
    const ModelFile& encoder = *layout_.encoder;
    Options own = for_inputs_of(encoder, options_);
    own.samples = own.samples.value_or((options_.effort == Effort::thorough ? 4 : 1) * kUsualTranscripts);
    const FeedContext context = context_for(encoder, own);
    const std::unique_ptr<Source> source =
        open_source(feeds_for(data, context, Steps::none), encoder.graph, own, monitor_);
    std::vector<Sample> feeds;
    while (const std::optional<Item> item = source->next()) {
      for (Sample& feed : item->load()) feeds.push_back(put_aside(std::move(feed)));
    }
    if (feeds.empty()) fail_input("the data holds no sample that could be read. Give --data at least one");
    context.admit(feeds.front());
    return feeds;
  }

  void run_encoder_and_decoder(const Data& data) {
    const std::vector<Sample> feeds = feeds_of_encoder(data);
    const bool calibrating = use_ == FolderUse::calibrating;
    constexpr std::size_t kHeldOutShare = 4;
    const std::size_t stride = std::max(kHeldOutShare, feeds.size() / kMostChecked);
    shared_.held_out = calibrating && !options_.no_verify && feeds.size() >= kHeldOutShare;
    std::map<const ModelFile*, std::vector<Sample>> own;
    {
      Stage stage(monitor_, "Decoding", feeds.size(), "sample");
      const EncoderDecoder floats(
          layout_, [&](const ModelFile& file) { return std::make_unique<Session>(file.graph, session_); }, monitor_);
      for (std::size_t i = 0; i < feeds.size(); ++i, stage.advance()) {
        const Sample encoded = floats.encode(taken_back(feeds[i]));
        const Tokens tokens = floats.decode(encoded);
        const bool kept_back = shared_.held_out && i % stride == stride - 1;
        if (kept_back || !shared_.held_out) shared_.to_check.push_back({feeds[i], tokens});
        if (kept_back) continue;
        own[layout_.encoder].push_back(feeds[i]);
        const Sample aside = put_aside(encoded);
        for (const ModelFile& file : layout_.models) {
          if (file.role == ModelFile::Role::decoder)
            add_feeds(file, floats, tokens, aside, own[layout_.encoder].size() - 1, own[&file]);
        }
        for (const auto& entry : aside) release_mapped(entry.second);
      }
    }
    for (const ModelFile& file : layout_.models) release_weights(file.graph);
    platform::trim_heap();
    for (auto& [file, samples] : own) {
      if (!samples.empty()) shared_.files[file] = {data_of(std::move(samples))};
    }
  }

  void add_feeds(const ModelFile& file, const EncoderDecoder& floats, const Tokens& tokens, const Sample& encoded,
                 std::size_t number, std::vector<Sample>& feeds) const {
    const bool has_cache = std::ranges::any_of(file.graph.inputs(),
                                               [&](ValueId id) { return is_cache_name(file.graph.value(id).name()); });
    if (has_cache && (!Decoder::of(file.graph) || layout_.next_decoder == nullptr)) return;
    const DecoderInputs inputs(file.graph, floats.config());
    const Sample prompt = inputs.prompt(tokens, encoded);
    const bool only_steps = has_cache && !takes_input(file.graph, "use_cache_branch");
    if (!only_steps) feeds.push_back(prompt);
    const bool steps = only_steps || (steps_of(file) == Steps::some && number % kPromptsForEachStep == 0);
    if (!inputs.decoder || !steps || tokens.ids.size() < 2) return;
    const std::int64_t position = position_of_step(std::ssize(tokens.ids), number);
    const Cache cache = floats.cache_after({{tokens.ids.begin(), tokens.ids.begin() + position}}, encoded);
    feeds.push_back(put_aside(inputs.decoder->step(prompt, position, cache)));
  }

  const FolderLayout& layout_;
  Options options_;
  FolderUse use_;
  Monitor& monitor_;
  SessionSettings session_;
  FolderData shared_;
};

}  // namespace

FolderData share_data(const FolderLayout& layout, const Data& data, const Options& options, FolderUse use,
                      Monitor& monitor) {
  for (const std::string& setting : options.input) {
    const auto takes_it = [&](const ModelFile& file) {
      return !for_inputs_of(file, {.input = {setting}}).input.empty();
    };
    if (std::ranges::none_of(layout.models, takes_it))
      fail_input("--input {}: no model in '{}' has that input", setting, utf8(layout.root));
  }
  return Sharer(layout, options, use, monitor).share(data);
}

Options options_with(const FolderData::ForFile& share, const ModelFile& file, Options options) {
  options = for_inputs_of(file, std::move(options));
  if (share.is_raw) return options;
  const std::vector<std::string> constants = options.input;
  for (const OptionField& field : option_fields()) {
    const std::string_view group = field.info.group;
    const bool reads =
        group == "Images" || group == "Text and sound" || field.info.name == "samples" || field.info.name == "input";
    const bool needs_data =
        field.info.name == "provider" || field.info.name == "tune" || field.info.name == "tune_seconds";
    if (reads || (share.data.empty() && needs_data)) field.reset(options);
  }
  if (share.data.empty()) return options;
  if (share.data.count > kDefaultSamples) options.samples = share.data.count;
  // An encoder's feeds hold their constants already.
  if (file.role != ModelFile::Role::encoder) options.input = constants;
  return options;
}

}  // namespace octile
