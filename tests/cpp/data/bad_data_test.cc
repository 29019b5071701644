// Data that would ruin a result is named.

#include <atomic>
#include <thread>

#include "base/parallel.h"
#include "data/fixtures.h"
#include "data/memory.h"

namespace octile {
namespace {

constexpr std::string_view kLfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

Tensor all_of_one(const Shape& shape, float value, DataType type = DataType::float32) {
  return converted(Tensor::of(shape, std::vector<float>(element_count(shape), value)), type);
}

class BadData : public DataTest {
 protected:
  template <typename Make>
  std::vector<std::string> warnings_of(int count, const Graph& graph, Make make) {
    std::vector<Sample> samples;
    samples.reserve(count);
    for (int i = 0; i < count; ++i) samples.push_back(make(i));
    Monitor listener;
    const auto source = open_source(Data(samples), graph, options, listener);
    parallel_for(3, 3, [&](std::size_t) {
      while (const auto item = source->next()) item->load();
    });
    return listener.warnings();
  }

  const Shape shape{1, 3, 4, 4};
  Graph model = model_taking({{"x", fixed(shape)}});
};

TEST_F(BadData, ConstantAndIdenticalSamplesGetOneWarning) {
  const auto zeros = [&](int) { return Sample{{"x", all_of_one(shape, 0)}}; };
  EXPECT_THAT(warnings_of(8, model, zeros), ElementsAre(AllOf(HasSubstr("'x' is constant"), HasSubstr("8 samples"))));
  EXPECT_THAT(warnings_of(1, model, zeros), ElementsAre(HasSubstr("'x' is constant")));
  EXPECT_THAT(warnings_of(8, model,
                          [&](int i) {
                            return Sample{{"x", all_of_one(shape, i)}};
                          }),
              ElementsAre(HasSubstr("'x' is constant")));
  const auto same = [&](int) { return Sample{{"x", counting(shape)}}; };
  EXPECT_THAT(warnings_of(2, model, same), ElementsAre(HasSubstr("all 2 samples are identical")));
  EXPECT_THAT(warnings_of(1, model, same), IsEmpty());
}

TEST_F(BadData, CopiesAreNamedFromAQuarterOn) {
  const auto with_distinct = [&](int distinct) {
    return warnings_of(16, model, [&](int i) { return Sample{{"x", counting(shape, i % distinct)}}; });
  };
  EXPECT_THAT(with_distinct(13), IsEmpty());
  EXPECT_THAT(with_distinct(12), ElementsAre(HasSubstr("4 of the 16 samples are copies")));
}

TEST_F(BadData, InputsThatAreConstantByNatureAreLeftAlone) {
  const Dimensions tokens = fixed({1, 32});
  const Graph decoder = model_taking({{"sr", {}},
                                      {"attention_mask", tokens},
                                      {"ids", tokens},
                                      {"input.3", tokens},
                                      {"past.0", fixed({1, 3, -1, 8})},
                                      {"w", tokens}});
  options.input = {"w=1"};
  const auto with_ids = [&](int step, bool padded) {
    return warnings_of(4, decoder, [&](int i) {
      return Sample{{"sr", counting({}, 16000)},
                    {"attention_mask", padded ? counting({1, 32}, i) : all_of_one({1, 32}, 1)},
                    {"ids", counting({1, 32}, i * step)},
                    {"input.3", all_of_one({1, 32}, 0)},
                    {"past.0", all_of_one({1, 3, 0, 8}, 0)}};
    });
  };
  EXPECT_THAT(with_ids(1, false), IsEmpty());
  EXPECT_THAT(with_ids(0, true), ElementsAre(HasSubstr("'ids' never varies")));
}

TEST_F(BadData, ASecondImageMustVaryToo) {
  const Graph stereo = model_taking({{"left", fixed(shape)}, {"right", fixed(shape)}});
  EXPECT_THAT(warnings_of(4, stereo,
                          [&](int i) {
                            return Sample{{"left", counting(shape, i)}, {"right", counting(shape)}};
                          }),
              ElementsAre(HasSubstr("'right' never varies")));
}

TEST_F(BadData, TheScaleIsJudgedOnAllSamples) {
  const auto after_a_dark_frame = [&](const Graph& graph, float brightest) {
    return warnings_of(3, graph, [&](int i) {
      std::vector<float> values(48);
      values[i] = i == 0 ? 1 : brightest;
      return Sample{{"x", Tensor::of(shape, values)}};
    });
  };
  Graph dividing = model;
  dividing.add_op(kMainBlock, "div", "Div", {model.inputs()[0], dividing.add_constant("by", Tensor::scalar(255.0F))},
                  DataType::float32);
  EXPECT_THAT(after_a_dark_frame(dividing, 255), IsEmpty());
  EXPECT_THAT(after_a_dark_frame(dividing, 1), ElementsAre(HasSubstr("suggests pixels from 0 to 255")));
  model.add_op(kMainBlock, "conv", "Conv", {model.inputs()[0], model.add_constant("w", all_of_one({2, 3, 1, 1}, 1))},
               DataType::float32);
  EXPECT_THAT(after_a_dark_frame(model, 1), IsEmpty());
  EXPECT_THAT(after_a_dark_frame(model, 255), ElementsAre(HasSubstr("runs from 0 to 255")));
}

TEST_F(BadData, UnreadableFilesAreFoldedAndStopARunOnceTheyAreMost) {
  for (int i = 0; i < 10; ++i) put(text("{}.npy", i), i < 5 ? std::string(kLfsPointer) : npy(counting(shape, i)));
  EXPECT_EQ(feeds(root(), model).size(), 5);
  EXPECT_THAT(monitor.warnings(), ElementsAre(AllOf(HasSubstr("5 files"), HasSubstr("0.npy"), HasSubstr("Git LFS"))));
  put("5.npy", kLfsPointer);
  EXPECT_THAT(refusal(root(), model), AllOf(HasSubstr("only 4 of the data's 10 files"), HasSubstr("git lfs pull")));
  EXPECT_THAT(refusal(root() / "0.npy", model), HasSubstr("Git LFS"));
  EXPECT_THAT(refusal(put("list.txt", "9.npy\na.npy\nb.npy"), model), HasSubstr("only 1 of the 3 samples"));
}

TEST_F(BadData, ItemsThatAreNeverLoadedDoNotSilenceTheWatch) {
  const auto source = open_source(put("a.npy", npy(all_of_one({4, 3, 4, 4}, 0))), model, options, monitor);
  while (const auto item = source->next()) {
    if (item->index < 2) item->load();
  }
  EXPECT_THAT(monitor.warnings(), ElementsAre(HasSubstr("all 2 samples")));
}

TEST_F(BadData, AppendedArraysAreRefused) {
  EXPECT_THAT(refusal(put("a.npy", npy(counting(shape)) + npy(counting(shape, 1))), model),
              HasSubstr("several calls of numpy.save"));
}

TEST_F(BadData, AFlippedByteIsFoundEvenInARowThatIsNotChosen) {
  std::string file = npz({{"x", counting({8, 3, 4, 4})}});
  file[file.find("PK\x01\x02") - 4] ^= 1;
  for (const std::size_t samples : {1, 2, 8}) {
    options.samples = samples;
    EXPECT_THAT(refusal(put("stack.npz", file), model), HasSubstr("checksum")) << samples;
  }
  EXPECT_THAT(refusal(root(), model), HasSubstr("checksum"));
}

TEST_F(BadData, SizesAreCheckedBeforeAnythingIsAllocated) {
  const auto limit_of = [](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      return std::string(error.kind() == ErrorKind::limit ? error.what() : "another kind");
    }
    return std::string("none");
  };
  const Data file = put("a.npz", npz({{"x", counting({1, 3, 50, 50})}}, true));
  const Graph open = model_taking({{"x", fixed({1, 3, -1, -1})}});
  options.max_memory = 60'000;
  EXPECT_EQ(feeds(file, open).size(), 1);
  EXPECT_THAT(limit_of([&] { synthetic_sample(open, options, 0); }), HasSubstr("--max-memory"));
  options.max_memory = 59'000;
  for (const Data& data : {file, Data(root())}) {
    EXPECT_THAT(limit_of([&] { feeds(data, open); }), AllOf(HasSubstr("a.npz"), HasSubstr("--max-memory")));
    EXPECT_THAT(refusal(data, model), HasSubstr("has shape [1, 3, 50, 50]"));
  }
  const Graph vast = model_taking({{"x", fixed({1, 3, 80'000, 80'000})}});
  EXPECT_THAT(limit_of([&] { synthetic_sample(vast, {}, 0); }), HasSubstr("over the limit"));
}

TEST(DecodingGate, HoldsDecodersToTheirShareAndLetsALargeOneThroughAlone) {
  DecodingGate gate(10);
  std::atomic<std::uint64_t> held = 0;
  parallel_for(400, 4, [&](std::size_t i) {
    const std::uint64_t bytes = i % 5 == 0 ? 25 : 4;
    const DecodingGate::Turn turn(gate, bytes);
    const std::uint64_t total = held += bytes;
    std::this_thread::yield();
    EXPECT_TRUE(total <= 10 || total == bytes) << total;
    held -= bytes;
  });
}

}  // namespace
}  // namespace octile
