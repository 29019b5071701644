#include "base/files.h"

#include <gmock/gmock.h>

#include "base/platform/system.h"
#include "io/fields.h"
#include "io/wire.h"
#include "runtime/session.h"
#include "support/errors.h"
#include "support/models.h"

namespace octile {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr std::uint64_t kForceExternal = 0;

class ModelFile : public testing::Test {
 protected:
  Graph read(const fs::path& file) { return read_onnx(file, monitor); }

  std::string error_reading(const std::string& bytes, ErrorKind kind = ErrorKind::input) {
    write_file(path, bytes);
    return error_of([&] { read(path); }, kind);
  }

  /// A model whose weight of four floats is external.
  static std::string pointing_at(const std::string& location, const std::string& offset = "0",
                                 const std::string& length = "16") {
    onnx::ModelProto model = parse_model(13, "g (float[4] x) => (float[4] y) { y = Add(x, w) }");
    onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    tensor.set_name("w");
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    tensor.add_dims(4);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", location}, {"offset", offset}, {"length", length}}) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return model.SerializeAsString();
  }

  std::vector<float> answer(const Graph& model) const { return to_floats(Session(model).run(sample).at(0)); }

  TemporaryFolder temporary;
  fs::path folder = fs::canonical(temporary.path()), path = folder / "m.onnx", data = folder / "m.onnx.data";
  Monitor monitor;
  Graph graph = text_model(16, R"(g (float[1, 33] x, bool c, float[33, 33] w_a, float[33, 33] w_b, float[33] w_small)
      => (float[1, 33] y) {
    a = MatMul(x, w_a)  b = Add(a, w_small)
    y = If(c) <then_branch = t () => (float[1, 33] r) { r = MatMul(b, w_b) },
               else_branch = e () => (float[1, 33] s) { s = Neg(b) }> })");
  Sample sample = random_sample(graph);
};

TEST_F(ModelFile, LargeWeightsAreViewsOfTheFile) {
  const ValueId held =
      graph.add_op(kMainBlock, "held", "Constant", {}, DataType::float32, {{"value", random_tensor({2000}, 1)}});
  write_onnx(graph, path, monitor);
  EXPECT_EQ(fs::file_size(path), stored_size(graph));
  EXPECT_FALSE(fs::exists(data));
  const Graph again = read(path);
  const MappedFile file(path);
  const Tensor in_node = again.producer(again.find_value(graph.value(held).name()))->get<Tensor>("value");
  for (const Tensor* tensor :
       {again.constant(again.find_value("w_a")), again.constant(again.find_value("w_b")), &in_node}) {
    ASSERT_NE(tensor->origin(), nullptr);
    EXPECT_EQ(tensor->origin()->file, path);
    EXPECT_TRUE(
        std::ranges::equal(file.bytes().subspan(tensor->origin()->offset, tensor->bytes().size()), tensor->bytes()));
  }
  EXPECT_EQ(again.constant(again.find_value("w_small"))->origin(), nullptr);
  EXPECT_EQ(again.facts.stored_bytes, fs::file_size(path));
  EXPECT_EQ(answer(again), answer(graph));
}

TEST_F(ModelFile, RuntimesGetWeightsByReference) {
  write_onnx(graph, path, monitor);
  const Graph again = read(path);
  const LoadableModel mapped = serialise_for_runtime(again, true);
  EXPECT_LT(mapped.bytes.size(), 2000);
  EXPECT_EQ(mapped.folder, folder);
  EXPECT_TRUE(mapped.in_memory.empty());
  const LoadableModel handed = serialise_for_runtime(again, false);
  EXPECT_TRUE(handed.folder.empty());
  ASSERT_EQ(handed.in_memory.size(), 1);
  EXPECT_EQ(handed.in_memory[0].first, "w_a");
  EXPECT_EQ(handed.in_memory[0].second.values<float>().size(), 33 * 33);
}

TEST_F(ModelFile, ReadsWhatOnnxRuntimeOptimised) {
  const Graph conv = text_model(
      13,
      "g (float[1, 16, 4, 4] x, float[16, 16, 3, 3] w_k) => (float[1, 16, 2, 2] y) { c = Conv(x, w_k)  y = Relu(c) }");
  const Session session(conv, {.optimised_model = path});
  Graph optimised = read(path);
  infer_shapes(optimised);
  EXPECT_FALSE(optimised.producer(optimised.outputs().at(0))->domain.empty());
}

TEST_F(ModelFile, ExternalDataIsWrittenReadAndReplaced) {
  write_file(data, std::string(100'000, 'x'));
  write_onnx(graph, path, monitor, kForceExternal);
  const auto size = fs::file_size(data);
  EXPECT_LT(size, 20'000);
  EXPECT_LT(fs::file_size(path), 2000);
  const Graph again = read(path);
  EXPECT_EQ(again.constant(again.find_value("w_b"))->origin()->offset % 4096, 0);
  EXPECT_EQ(again.facts.stored_bytes, size + fs::file_size(path));
  EXPECT_EQ(fingerprint(again), fingerprint(graph));
  write_onnx(again, path, monitor, kForceExternal);  // over the files that it is mapped from
  EXPECT_EQ(fs::file_size(data), size);
  EXPECT_EQ(answer(read(path)), answer(graph));
}

TEST_F(ModelFile, AnInterruptedWriteChangesNothing) {
  write_file(path, "old model");
  write_file(data, "old data");
  std::stop_source stop;
  stop.request_stop();
  Monitor stopped({.stop = stop.get_token()});
  error_of([&] { write_onnx(graph, path, stopped, kForceExternal); }, ErrorKind::interrupted);
  EXPECT_EQ(MappedFile(path).text(), "old model");
  EXPECT_EQ(MappedFile(data).text(), "old data");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
}

TEST_F(ModelFile, OverTwoGigabytes) {
  if (platform::environment("OCTILE_LARGE_TESTS").empty()) GTEST_SKIP() << "set OCTILE_LARGE_TESTS=1; it writes 2.2 GB";
  Graph large = text_model(13, "g (float[1, 4096] x) => (float[1, 4096] y) { y = Relu(x) }");
  const Tensor weights = random_tensor({4096, 4096}, 1, -0.03F, 0.03F);
  ValueId last = large.inputs()[0];
  for (int i = 0; i < 33; ++i) {
    last = large.add_op(kMainBlock, "m", "MatMul", {last, large.add_constant("w", weights)}, DataType::float32);
  }
  large.set_input(0, 0, last);
  EXPECT_THAT(error_of([&] { serialise(large); }, ErrorKind::limit), HasSubstr("external data"));
  write_onnx(large, path, monitor);
  const Graph again = read(path);
  EXPECT_GT(again.facts.stored_bytes, std::uint64_t{1} << 31);
  EXPECT_EQ(fingerprint(again), fingerprint(large));
  check_model(again);
  EXPECT_LT(platform::peak_resident_memory(), 400'000'000);
  EXPECT_EQ(Session(again).run(random_sample(again)).at(0).size(), 4096);
}

TEST_F(ModelFile, ExternalPathsStayInTheFolder) {
  fs::create_directories(folder / "model/sub");
  write_file(folder / "outside", std::string(16, '\0'));
  write_file(folder / "model/sub/inside", std::string(16, '\0'));
  fs::create_symlink(folder / "outside", folder / "model/link");
  fs::create_directory_symlink(folder, folder / "model/up");
  path = folder / "model/m.onnx";
  for (const std::string& location : std::vector<std::string>{"../outside",
                                                              "sub/../../outside",
                                                              (folder / "outside").string(),
                                                              "link",
                                                              "up/outside",
                                                              "",
                                                              {"sub/inside\0x", 12}}) {
    EXPECT_THAT(error_reading(pointing_at(location)), HasSubstr("keeps weights in")) << location;
  }
  EXPECT_THAT(error_reading(pointing_at("link")), HasSubstr("outside its folder"));
  EXPECT_THAT(error_reading(pointing_at("absent")), HasSubstr("beside the model"));
  EXPECT_THAT(error_reading(pointing_at("sub")), HasSubstr("not a regular file"));
  write_file(path, pointing_at("./sub/inside"));
  EXPECT_EQ(read(path).facts.stored_bytes, fs::file_size(path) + 16);
  EXPECT_THAT(error_of([&] { read_onnx(ModelSource::from_bytes(pointing_at("w")), monitor); }), HasSubstr("as a path"));
}

TEST_F(ModelFile, ADownloadCacheLinksBothFilesIntoOneFolder) {
  fs::create_directories(folder / "blobs");
  fs::create_directories(folder / "snapshots/main");
  write_onnx(graph, path, monitor, kForceExternal);
  fs::rename(path, folder / "blobs/1a");
  fs::rename(data, folder / "blobs/2b");
  fs::create_symlink("../../blobs/1a", folder / "snapshots/main/m.onnx");
  fs::create_symlink("../../blobs/2b", folder / "snapshots/main/m.onnx.data");
  EXPECT_EQ(answer(read(folder / "snapshots/main/m.onnx")), answer(graph));
}

TEST_F(ModelFile, OffsetsAndLengthsAreChecked) {
  write_file(folder / "w", std::string(20, '\0'));
  EXPECT_THAT(error_reading(pointing_at("w", "5")), HasSubstr("too short"));
  EXPECT_THAT(error_reading(pointing_at("w", "18446744073709551615")), HasSubstr("too short"));
  EXPECT_THAT(error_reading(pointing_at("w", "-1")), HasSubstr("offset '-1'"));
  EXPECT_THAT(error_reading(pointing_at("w", "0", "20")), HasSubstr("needs 16 bytes"));
  write_file(path, pointing_at("w", "3"));
  const Graph unaligned = read(path);
  EXPECT_EQ(unaligned.constant(unaligned.find_value("w"))->values<float>()[3], 0);
}

TEST_F(ModelFile, OtherFilesAreNamedForWhatTheyAre) {
  EXPECT_THAT(error_reading(""), HasSubstr("'m.onnx' is empty"));
  EXPECT_THAT(error_reading("PK\x03\x04 archive"), HasSubstr("PyTorch"));
  EXPECT_THAT(error_reading("<?xml version=\"1.0\"?><net>"), HasSubstr("OpenVINO"));
  EXPECT_THAT(error_reading("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("git lfs pull"));
  EXPECT_THAT(error_reading("some notes"), HasSubstr("not an ONNX model"));
  EXPECT_THAT(error_reading(serialise(graph).substr(0, 5000)), HasSubstr("cut short"));
  EXPECT_THAT(error_of([&] { read(folder / "absent.onnx"); }), HasSubstr("absent.onnx"));
}

TEST_F(ModelFile, BrokenGraphsAreRefused) {
  const auto error = [&](const std::string& nodes) {
    return error_reading(parse_model(13, "g (float[1] x) => (float[1] y) {" + nodes + "}").SerializeAsString());
  };
  EXPECT_THAT(error("y = Relu(ghost)"), HasSubstr("'ghost', which nothing defines"));
  EXPECT_THAT(error("y = Relu(x)  y = Neg(x)"), HasSubstr("'y' twice"));
  EXPECT_THAT(error("a = Add(x, y)  y = Neg(a)"), HasSubstr("its own output"));
}

TEST_F(ModelFile, LimitsAreRefusedBeforeAnyWork) {
  const std::string header = R"( <domain: "local", opset_import: ["": 13, "local": 1]> )";
  const std::string main = "g (float[1] x) => (float[1] y) { y = local.F0(x) }";
  std::string doubling = main;
  for (int i = 0; i < 50; ++i) {
    const std::string next = "local.F" + std::to_string(i + 1);
    doubling += header + "F" + std::to_string(i) + " (a) => (b) { t = " + next + "(a)  b = " + next + "(t) }";
  }
  EXPECT_THAT(error_reading(parse_model(13, doubling).SerializeAsString(), ErrorKind::limit),
              HasSubstr("2000000 nodes"));
  const onnx::ModelProto recursive = parse_model(13, main + header + "F0 (a) => (b) { b = local.F0(a) }");
  EXPECT_THAT(error_reading(recursive.SerializeAsString(), ErrorKind::limit), HasSubstr("calls itself"));

  wire::Message body;
  for (int depth = 0; depth < 1000; ++depth) {
    const auto attribute = wire::Message().message(field::attribute::kGraph, body);
    const auto node = wire::Message().bytes(field::node::kOp, "If").message(field::node::kAttribute, attribute);
    body = wire::Message().message(field::graph::kNode, node);
  }
  const auto nested = wire::Message().message(field::model::kGraph, body).bytes(field::model::kOpset, "");
  EXPECT_THAT(error_reading(nested.str(), ErrorKind::limit), HasSubstr("64 deep"));

  write_file(path, serialise(graph));
  fs::resize_file(path, std::uint64_t{1} << 31);  // a hole, which takes no space
  EXPECT_THAT(error_of([&] { read(path); }, ErrorKind::limit), HasSubstr("external data"));
}

TEST(DamagedModel, IsRefusedOrRead) {
  const std::string whole = serialise(text_model(13, R"(g (float[1, 2, 4] x, bool c, float[2, 2, 1] w_k) => (float[?] y)
    <int64[1] zero = {0}, int64[1] rest = {-1}> {
    a = Conv <strides = [1], pads = [0, 0]> (x, w_k)  p = MaxPool <kernel_shape = [2], ceil_mode = 1> (a)
    s = Shape(p)  n = Slice(s, zero, rest)  to = Concat <axis = 0> (n, rest)  r = Reshape(p, to)
    y = If(c) <then_branch = t () => (float[?] u) { u = Transpose <perm = [2, 1, 0]> (r) },
               else_branch = e () => (float[?] v) { v = Gather <axis = 1> (r, zero) }> })"));
  std::mt19937 random(1);
  int read = 0, refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(trial % 2 == 0 ? random() : random() % 4);
    try {
      Monitor monitor;
      Graph graph = read_onnx(ModelSource::from_bytes(bytes), monitor);
      infer_shapes(graph);
      serialise(graph);
      ++read;
    } catch (const Error& error) {
      ASSERT_NE(error.kind(), ErrorKind::internal) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(read, 100);
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace octile
