#ifdef __linux__

#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/files.h"
#include "base/platform/process.h"
#include "runtime/python_child.h"
#include "support/errors.h"

namespace octile {
namespace {

using platform::run_process;
using End = platform::ProcessResult::End;

template <typename Condition>
bool eventually(Condition condition) {
  for (int tries = 0; tries < 3000 && !condition(); ++tries) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return condition();
}

/// A shell that ignores polite signals and starts a long sleep, whose id it writes down.
class Family {
 public:
  std::vector<std::string> arguments(const std::string& then = "wait") const {
    return {"sh", "-c", "trap '' INT TERM; sleep 600 & echo $! > \"$0\"; " + then, file_.string()};
  }
  bool started() const {
    return eventually([&] { return grandchild() > 0; });
  }
  bool ended() const {
    return started() && eventually([&] {
             std::string id, name, state;
             std::ifstream("/proc/" + std::to_string(grandchild()) + "/stat") >> id >> name >> state;
             return state.empty() || state == "Z";
           });
  }

 private:
  int grandchild() const {
    int id = 0;
    std::ifstream(file_) >> id;
    return id;
  }

  TemporaryFolder folder_;
  std::filesystem::path file_ = folder_.path() / "id";
};

TEST(Process, PassesArgumentsAsTheyAre) {
  const auto result = run_process({.arguments = {"printf", "[%s]", "a b", "$HOME; *", "", "\"'"}});
  EXPECT_TRUE(result.succeeded());
  EXPECT_EQ(result.output, "[a b][$HOME; *][][\"']");
}

TEST(Process, ReportsBothStreamsAndTheExitCodeWithoutWaitingForInput) {
  const auto result = run_process({.arguments = {"sh", "-c", "cat; echo out; echo err >&2; exit 7"}});
  EXPECT_EQ(result.end, End::exited);
  EXPECT_EQ(result.code, 7);
  EXPECT_EQ(result.output, "out\nerr\n");
}

TEST(Process, KeepsTheEndOfALongOutput) {
  const auto result = run_process({.arguments = {"sh", "-c", "head -c 3000000 /dev/zero; printf end"}});
  EXPECT_EQ(result.output.size(), platform::kKeptOutputBytes);
  EXPECT_TRUE(result.output.ends_with("end"));
}

TEST(Process, ReportsACrashAndAMissingProgram) {
  const auto crash = run_process({.arguments = {"sh", "-c", "echo last; kill -s KILL $$"}});
  EXPECT_EQ(crash.end, End::crashed);
  EXPECT_EQ(last_words(crash), "last\n  (the process was ended by signal 9)");
  const auto missing = run_process({.arguments = {"/no/such/program"}});
  EXPECT_EQ(missing.end, End::not_started);
  EXPECT_THAT(missing.output, testing::HasSubstr("No such file"));
}

TEST(Process, EndsAtTheTimeLimitEvenIfItNeverStopsPrinting) {
  EXPECT_EQ(run_process({.arguments = {"sleep", "600"}, .seconds = 0.05}).end, End::timed_out);
  EXPECT_EQ(run_process({.arguments = {"yes"}, .seconds = 0.05}).end, End::timed_out);
}

TEST(Process, AStopEndsTheWholeGroup) {
  const Family family;
  std::stop_source stop;
  const std::jthread stopper([&] {
    family.started();
    stop.request_stop();
  });
  EXPECT_EQ(run_process({.arguments = family.arguments(), .stop = stop.get_token()}).end, End::stopped);
  EXPECT_TRUE(family.ended());
}

TEST(Process, NothingOutlivesAChildThatExits) {
  const Family family;
  EXPECT_TRUE(run_process({.arguments = family.arguments("exit")}).succeeded());
  EXPECT_TRUE(family.ended());
}

TEST(Process, TheGroupDiesWithTheParent) {
  const Family family;
  EXPECT_EXIT(
      {
        const std::jthread killer([&] {
          family.started();
          std::raise(SIGKILL);
        });
        run_process({.arguments = family.arguments()});
      },
      testing::KilledBySignal(SIGKILL), "");
  EXPECT_TRUE(family.ended());
}

}  // namespace
}  // namespace octile

#endif
