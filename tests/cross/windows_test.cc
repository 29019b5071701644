#include <gtest/gtest.h>

#include "base/platform/process.h"

namespace octile::platform {
namespace {

using End = ProcessResult::End;

ProcessResult run_child(std::vector<std::string> words, double seconds = 60) {
  words.insert(words.begin(), "./child.exe");
  return run_process({.arguments = words, .seconds = seconds});
}

TEST(Windows, CtrlCReachesTheHandlerAndTheProcessLivesOn) {
  const ProcessResult result = run_child({"interrupt"});
  EXPECT_EQ(result.end, End::exited) << result.output;
  EXPECT_EQ(result.code, 130);
}

TEST(Windows, ArgumentsArriveUnchanged) {
  const ProcessResult result = run_child({"echo", "模型 🙂.onnx", "", R"(C:\a b\)", R"(say "\"hi")", "%PATH% & x"});
  EXPECT_TRUE(result.succeeded());
  EXPECT_EQ(result.output, R"([echo][模型 🙂.onnx][][C:\a b\][say "\"hi"][%PATH% & x])");
}

TEST(Windows, APipeIsNoTerminal) { EXPECT_TRUE(run_child({"width"}).succeeded()); }

TEST(Windows, AChildIsEndedAtItsTimeLimit) { EXPECT_EQ(run_child({"sleep"}, 0.2).end, End::timed_out); }

TEST(Windows, AMissingProgramDoesNotStart) {
  EXPECT_EQ(run_process({.arguments = {"./absent.exe"}}).end, End::not_started);
}

}  // namespace
}  // namespace octile::platform
