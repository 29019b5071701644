#include "api/fixed_shapes.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "data/source.h"
#include "data/tokens/token_inputs.h"
#include "feed/stored_feeds.h"
#include "feed/text.h"
#include "graph/convert.h"
#include "prepare/input_shapes.h"

namespace octile {
namespace {

std::string shape_word(const std::string& name, const Shape& shape) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : shape) sizes.push_back(std::to_string(size));
  return name + "=" + joined(sizes, "x");
}

/// Of rows of tokens, or of what goes with each token.
bool is_padded(const FedInput& input) {
  return input.shape && input.shape->size() == 2 && !(*input.shape)[1].known() && !is_float(input.type);
}

/// A mask makes the model ignore the padding.
bool takes_padding(const ModelInputs& inputs) {
  const auto is_mask = [](const FedInput* input) {
    return is_padded(*input) && lower_case(input->name).find("mask") != std::string::npos;
  };
  return find_token_input(inputs.fed()) != nullptr && std::ranges::any_of(inputs.fed(), is_mask);
}

Tensor padded_to(const Tensor& rows, std::int64_t length) {
  if (rows.shape()[1] >= length) return rows;
  Tensor padded = zeros(rows.type(), {rows.shape()[0], length});
  for (std::int64_t row = 0; row < rows.shape()[0]; ++row)
    std::ranges::copy(rows.rows(row, 1).bytes(), padded.rows(row, 1).writable_bytes().begin());
  return padded;
}

/// A reader can be read only once, so its samples are put aside.
std::vector<Sample> drained(const Data& data, const Options& options) {
  std::vector<Sample> samples;
  while (samples.size() < options.samples.value_or(kDefaultSamples)) {
    std::optional<Sample> sample = data.reader();
    if (!sample) break;
    samples.push_back(put_aside(std::move(*sample)));
  }
  return samples;
}

/// Takes the feed's shapes in. A batch of several sizes becomes 1, since samples can be regrouped.
void note_shapes(const Job& job, const ModelInputs& inputs, const Sample& feed, const std::string& label,
                 InputShapes& shapes) {
  for (const FedInput& input : inputs.all()) {
    if (job.graph().value(job.graph().find_value(input.name)).fixed_shape()) continue;
    Shape shape = feed.at(input.name).shape();
    Shape& known = shapes.try_emplace(input.name, shape).first->second;
    if (input.batched && shape[0] != known[0]) shape[0] = known[0] = 1;
    if (is_padded(input) && takes_padding(inputs)) shape[1] = known[1] = std::max(shape[1], known[1]);
    if (shape == known && element_count(shape) > 0) continue;
    fail_input(
        "the target '{}' needs fixed shapes, but '{}' is {} in {}{}. Give --input-shape {} and samples of that shape",
        job.target.name, input.name, shape_text(shape), label,
        shape == known ? "" : " and " + shape_text(known) + " before", input.name + "=SIZES");
  }
}

/// The shapes of the job's open inputs. The feeds are put aside in `feeds`, if that is given.
InputShapes scan(Job& job, const Data& data, std::vector<Sample>* feeds) {
  const ModelInputs inputs(job.graph(), job.options);
  // The run itself warns of bad files when it reads them again.
  Monitor silent({.stop = job.monitor.stop_token()});
  const std::unique_ptr<Source> source = open_source(data, job.graph(), job.data_options(), silent);
  Stage stage(job.monitor, "Reading shapes", source->chosen().value_or(0), "sample");
  InputShapes shapes;
  while (const std::optional<Item> item = source->next()) {
    for (Sample& feed : item->load()) {
      note_shapes(job, inputs, feed, item->label, shapes);
      if (feeds != nullptr) feeds->push_back(put_aside(std::move(feed)));
    }
    stage.advance(item->samples);
  }
  return shapes;
}

FixedShapes pad_tokens(Job& open, const Data& data, const InputShapes& given) {
  const ModelInputs inputs(open.graph(), open.options);
  std::vector<Sample> feeds;
  InputShapes shapes = scan(open, open.feeds(data, Steps::none), &feeds);
  FixedShapes fixed{.are_feeds = true};
  for (auto& [name, shape] : shapes) {
    if (given.contains(name)) shape = given.at(name);
    fixed.shapes.push_back(shape_word(name, shape));
  }
  std::size_t changed = 0;
  for (Sample& feed : feeds) {
    bool any = false;
    for (const FedInput* input : inputs.fed()) {
      if (!is_padded(*input)) continue;
      Tensor& rows = feed.at(input->name);
      any = any || rows.shape()[1] < shapes.at(input->name)[1];
      rows = padded_to(rows, shapes.at(input->name)[1]);
    }
    changed += any ? 1 : 0;
  }
  fixed.data = data_of(std::move(feeds), constant_inputs_of(inputs));
  if (changed > 0)
    fixed.note = text("{} were padded with zeros, as your own inputs must be", counted(changed, "shorter sample"));
  return fixed;
}

}  // namespace

std::optional<FixedShapes> shapes_from_data(Job& job, const ModelSource& model, const Data& data) {
  if (!job.target.fixed_shapes) return std::nullopt;
  const bool pads =
      !data.empty() && !job.options.bake_preprocessing && takes_padding(ModelInputs(job.original, job.options));
  if (has_fixed_inputs(job.graph())) {
    // Text is cut to a fixed length as it is read.
    if (!pads || (!data.reader && !text_files(data.path, job.monitor).empty())) return std::nullopt;
    Options options = job.options;
    options.input_shape.clear();
    Job open(model, options, {.stop = job.monitor.stop_token()});
    return pad_tokens(open, data, shapes_fixed_in(job.graph(), job.original));
  }
  if (data.empty())
    fail_input("the target '{}' needs fixed shapes, and '{}' has open ones. Give --input-shape or --data",
               job.target.name, job.original.facts.label);
  FixedShapes fixed;
  if (pads) {
    fixed = pad_tokens(job, data, {});
  } else {
    const std::vector<Sample> samples = data.reader ? drained(data, job.options) : std::vector<Sample>();
    const auto again = [&] { return data.reader ? data_of(samples) : data; };
    for (const auto& [name, shape] : scan(job, job.feeds(again(), Steps::none), nullptr))
      fixed.shapes.push_back(shape_word(name, shape));
    fixed.data = again();
  }
  fixed.note = text("the open shapes were fixed from the data: {}. --input-shape sets others{}{}", joined(fixed.shapes),
                    fixed.note.empty() ? "" : "; ", fixed.note);
  fixed.shapes.insert(fixed.shapes.end(), job.options.input_shape.begin(), job.options.input_shape.end());
  return fixed;
}

}  // namespace octile
