// Raw tensors, archives with labels, and the many ways to write a list.

#include "data/fixtures.h"
#include "data/listing.h"

namespace octile {
namespace {

class Forms : public DataTest {
 protected:
  std::filesystem::path put_raw(const std::string& name, const Tensor& tensor) {
    return put(name, as_text(tensor.bytes()));
  }

  const Graph one = model_taking({{"x", fixed({1, 3})}});
  const Graph two = model_taking({{"x", fixed({1, 3})}, {"y:0", fixed({1, 2}), DataType::int64}});
};

TEST_F(Forms, RawTensorsTakeTheInputsTypeAndShape) {
  put_raw("set/a.bin", counting({3}, 1));
  put_raw("set/b.raw", counting({3}, 5));
  EXPECT_THAT(firsts(root() / "set", one), ElementsAre(1, 5));
  EXPECT_THAT(firsts(put("list.txt", "set/b.raw\nset/a.bin"), one), ElementsAre(5, 1));
  const Data nine = put_raw("all.bin", counting({9}));
  EXPECT_THAT(firsts(nine, one), ElementsAre(0, 3, 6));
  EXPECT_EQ(feeds(nine, model_taking({{"x", fixed({-1, -1, 3})}})).at(0).at("x").shape(), (Shape{1, 3, 3}));
}

TEST_F(Forms, ARawSizeThatIsAmbiguousOrWrongNamesTheCause) {
  EXPECT_THAT(refusal(put_raw("a.bin", counting({6})), one), HasSubstr("2 samples, or one sample of 64-bit values"));
  EXPECT_THAT(refusal(put("a.bin", "abc"), one), HasSubstr("8-bit values"));
  EXPECT_THAT(refusal(put_raw("a.bin", counting({4})), one), HasSubstr("one sample takes 12 bytes"));
  EXPECT_THAT(refusal(root(), model_taking({{"x", fixed({1, -1, -1})}})), HasSubstr("several of those sizes are open"));
  put_raw("a.bin", counting({9}));
  EXPECT_THAT(refusal(root(), one), HasSubstr("one sample takes 12 bytes"));
}

TEST_F(Forms, ALineMayGiveAFileForEachInput) {
  for (int i = 0; i < 2; ++i) {
    put_raw(text("x{}.raw", i), counting({3}, i));
    put_raw(text("y{}.raw", i), counting({2}, 10 * i, DataType::int64));
  }
  for (const char* list :
       {"#out\ny:0:=y0.raw x:=x0.raw\nx:=x1.raw y:0:=y1.raw\n", "%out\nx0.raw y0.raw\nx1.raw,y1.raw"}) {
    const auto all = feeds(put("list.txt", list), two);
    ASSERT_EQ(all.size(), 2) << list;
    EXPECT_THAT(to_floats(all[1].at("x")), ElementsAre(1, 2, 3));
    EXPECT_THAT(to_integers(all[1].at("y:0")), ElementsAre(10, 11));
  }
  EXPECT_THAT(monitor.warnings(), IsEmpty());
  EXPECT_EQ(files_of(root() / "list.txt", monitor).size(), 5);
  EXPECT_THAT(refusal(put("list.txt", "x:=x0.raw y:0:=gone.raw"), two), HasSubstr("gone.raw"));
  EXPECT_THAT(refusal(put("list.txt", "z:=x0.raw"), two), HasSubstr("'z', which is not an input"));
}

TEST_F(Forms, AnArchiveMayHoldLabelsAndCallItsArrayAnything) {
  const Tensor stack = counting({2, 3}), labels = counting({2}, 7, DataType::int64);
  for (const Sample& arrays :
       {Sample{{"x", stack}, {"labels", labels}}, Sample{{"images", stack}},
        Sample{{"images", stack}, {"labels", labels}}, Sample{{"arr_0", stack}, {"arr_1", labels}}}) {
    EXPECT_THAT(firsts(put("a.npz", npz(arrays)), one), ElementsAre(0, 3));
    EXPECT_THAT(firsts(root(), one), ElementsAre(0, 3));
  }
  EXPECT_THAT(monitor.notes(), ElementsAre(HasSubstr("'labels'"), HasSubstr("'arr_1'")));
  EXPECT_THAT(refusal(put("a.npz", npz({{"train", stack}, {"test", stack}})), one), HasSubstr("ambiguous"));
}

TEST_F(Forms, AListOnOneLineIsReadWhole) {
  for (const char* name : {"a.npy", "b c.npy", "d.npy", "a", "b c", "d"}) put(name, npy(counting({3}, *name - 'a')));
  for (const char* list : {R"(["a.npy", "b c.npy", "d.npy"])", R"({"files": ["a.npy", "b\u0020c.npy", "d.npy"]})",
                           R"([["a.npy", 1], ["b c.npy", 2], {"file": "d.npy", "class": "cat"}])",
                           R"({"a.npy": 1, "b c.npy": 2, "d.npy": 3})", "['a.npy', 'b c.npy', 'd.npy']",
                           "a.npy,b c.npy,d.npy\n", "a.npy; \"b c.npy\"; d.npy", "a.npy b c.npy d.npy", "a,b c,d"}) {
    EXPECT_THAT(firsts(put("list.txt", list), one), ElementsAre(0, 1, 3)) << list;
  }
  EXPECT_THAT(monitor.warnings(), IsEmpty());
  EXPECT_THAT(firsts(put("list.txt", "a.npy,gone.npy,d.npy"), one), ElementsAre(0, 3));
  EXPECT_THAT(firsts(put("list.txt", "a.npy d.npy\nb c.npy d.npy"), one), ElementsAre(0, 1));
  EXPECT_THAT(monitor.warnings(), ElementsAre(HasSubstr("gone.npy"), HasSubstr("only the first file on each line")));
}

TEST_F(Forms, AListInAnotherEncodingSaysHowToSaveIt) {
  put("a.npy", npy(counting({3})));
  put(u8"é.npy", npy(counting({3})));
  EXPECT_THAT(refusal(put("list.txt", "a.npy\n\xe9.npy"), one), HasSubstr("at line 2. Save it as UTF-8"));
  EXPECT_THAT(refusal(put("list.txt", std::string("a\0.\0n\0p\0y\0", 10)), one), HasSubstr("save it as UTF-8"));
  if (std::filesystem::exists(root() / u8"e\u0301.npy")) return;  // macOS takes either form
  EXPECT_THAT(refusal(put("list.txt", "e\xcc\x81.npy"), one), HasSubstr("two Unicode forms"));
}

TEST_F(Forms, LoadingIsPlannedForTheLargestImage) {
  put("a.bmp", bmp(counting({2, 2, 3}, 0, DataType::uint8)));
  put("b.bmp", bmp(1000, 1000, 24, 0, "", ""));
  options = {.preprocess = "raw", .max_memory = 20'000'000, .threads = 8};
  const Graph model = model_taking({{"x", fixed({1, 3, 100, 100})}});
  EXPECT_THAT(open_source(root(), model, options, monitor)->loading_bytes(),
              AllOf(testing::Gt(3'000'000), testing::Lt(4'000'000)));
  options.max_memory = 6'000'000;
  EXPECT_THROW(open_source(root(), model, options, monitor)->loading_bytes(), Error);
}

TEST_F(Forms, OriginsSayWhereEachRowCameFrom) {
  put("0.npy", npy(counting({1, 3})));
  put("1.npy", "damaged");
  put("2.npy", npy(counting({2, 3})));
  const auto source = open_source(root(), model_taking({{"x", fixed({4, 3})}}), options, monitor);
  const Loaded loaded = source->next().value().load_with_origins();
  ASSERT_EQ(loaded.origins.size(), 2);
  EXPECT_EQ(loaded.origins[1].position, 2);
  EXPECT_EQ(loaded.origins[1].file, root() / "2.npy");
  EXPECT_EQ(loaded.origins[1].rows, 2);
}

}  // namespace
}  // namespace octile
