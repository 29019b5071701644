#include "verify/grader.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>

namespace octile {
namespace {

/// A uint8 picture or mask, shrunk by a whole factor until no side is over 400. Classes cannot be averaged.
Tensor thumbnail(const Tensor& full, bool average) {
  constexpr std::int64_t kLongestSide = 400;
  if (!full.defined() || full.size() == 0) return {};
  Shape shape = full.shape();
  const std::int64_t height = shape[0], width = shape[1], channels = shape.size() > 2 ? shape[2] : 1;
  const std::int64_t step = (std::max(height, width) + kLongestSide - 1) / kLongestSide;
  shape[0] = (height + step - 1) / step;
  shape[1] = (width + step - 1) / step;
  const std::span<const std::uint8_t> pixels = full.values<std::uint8_t>();
  const std::int64_t window = average ? step : 1;
  std::vector<std::uint8_t> small;
  for (std::int64_t top = 0; top < height; top += step) {
    for (std::int64_t at = 0; at < shape[1] * channels; ++at) {
      const std::int64_t left = at / channels * step;
      const std::int64_t bottom = std::min(top + window, height), right = std::min(left + window, width);
      std::int64_t sum = 0;
      for (std::int64_t y = top; y < bottom; ++y) {
        for (std::int64_t x = left; x < right; ++x) sum += pixels[(((y * width) + x) * channels) + (at % channels)];
      }
      small.push_back(static_cast<std::uint8_t>(sum / ((bottom - top) * (right - left))));
    }
  }
  return Tensor::of(shape, small);
}

Answer with_thumbnails(Answer answer) {
  answer.mask = thumbnail(answer.mask, false);
  answer.image = thumbnail(answer.image, true);
  return answer;
}

}  // namespace

double Grader::add(const Sample& sample, const Outputs& reference, const Outputs& measured, const std::string& label) {
  ++feeds_;
  const double loss = tally_.add(sample, reference, measured);
  loss_ += loss;
  const auto place = std::ranges::upper_bound(changed_, loss, std::greater(), &ChangedSample::loss);
  if (static_cast<std::size_t>(place - changed_.begin()) >= shown_) return loss;
  changed_.insert(place, {label, loss, thumbnail(judge_.picture(sample), true),
                          with_thumbnails(judge_.answer(sample, reference, reference)),
                          with_thumbnails(judge_.answer(sample, reference, measured))});
  if (changed_.size() > shown_) changed_.pop_back();
  return loss;
}

Verification Grader::verification() const {
  Verification verification{.outputs = tally_.outputs(), .sqnr_db = tally_.sqnr_db(), .task = tally_.figure()};
  verification.samples = std::max(feeds_, verification.task->samples);
  if (judge_.task() != Task::signal && std::ranges::any_of(verification.outputs, &OutputFidelity::is_signal))
    verification.task->others.emplace_back(kTaskDb, decibels(static_cast<double>(feeds_), loss_));
  // 100 dB would say that they are unchanged.
  for (OutputFidelity& output : verification.outputs) {
    if (!output.compared) output.sqnr_db = output.cosine = NAN;
  }
  if (std::ranges::none_of(verification.outputs, &OutputFidelity::compared)) verification.sqnr_db = NAN;
  return verification;
}

}  // namespace octile
