#include "agent/process/process_tree.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <functional>
#include <iterator>
#include <sstream>
#include <thread>

#include "common/files.h"
#include "common/signals.h"

namespace tandem::agent {
namespace {

using testing::Each;
using testing::Not;
using testing::Truly;

constexpr auto kPatience = std::chrono::seconds(60);

// Prints the pids of a child in another session and of a daemon, which both ignore SIGTERM.
constexpr const char* kFamily = R"(
  trap '' TERM
  setsid sleep 600 & child=$!
  daemon=$(setsid sh -c 'env -i sleep 600 >/dev/null & echo $!')
  trap - TERM
  echo $child $daemon
  exec sleep 600)";

bool Exists(pid_t pid) {
  return kill(pid, 0) == 0;
}

pid_t ParentOf(pid_t pid) {
  const std::string status = *ReadFile(fmt::format("/proc/{}/status", pid), 1 << 16);
  return std::stoi(status.substr(status.find("PPid:") + 5));
}

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    reader = UniqueFd(ends[0]);
    writer = UniqueFd(ends[1]);
  }

  // The numbers in the next line.
  [[nodiscard]] std::vector<pid_t> ReadPids() const {
    std::array<char, 100> line{};
    EXPECT_TRUE(WaitForFd(reader.get(), POLLIN, After(kPatience)) &&
                read(reader.get(), line.data(), line.size() - 1) > 0);
    std::istringstream words(line.data());
    return {std::istream_iterator<pid_t>(words), {}};
  }

  UniqueFd reader;
  UniqueFd writer;
};

struct Family {
  ProcessTree tree;
  // The program, its descendants and its keepers.
  std::vector<pid_t> pids;
};

Family StartFamily() {
  const Pipe output;
  ProcessTree tree = *ProcessTree::Spawn(
      {.command = {"sh", "-c", kFamily}, .descriptors = {{STDOUT_FILENO, output.writer.get()}}});
  std::vector<pid_t> pids = output.ReadPids();
  EXPECT_EQ(pids.size(), 2);
  pids.insert(pids.end(), {tree.pid(), ParentOf(tree.pid()), ParentOf(ParentOf(tree.pid()))});
  return {std::move(tree), pids};
}

class ProcessTreeTest : public testing::Test {
 protected:
  ProcessTreeTest() {
    setenv("PATH", fmt::format("{}:{}", TANDEM_KEEPER_FOLDER, getenv("PATH")).c_str(), 1);
  }

  // Looks again only after a SIGCHLD, as the agent does.
  bool Await(const std::function<bool()>& condition) {
    const TimePoint deadline = After(kPatience);
    while (!condition()) {
      if (!signals_.WaitUntil(deadline)) {
        return false;
      }
    }
    return true;
  }

  std::string AwaitEnd(ProcessTree& tree) {
    return Await([&] { return tree.gone(); }) ? tree.Poll()->Describe() : "is still there";
  }

 private:
  SignalWaiter signals_{SIGCHLD};
};

TEST_F(ProcessTreeTest, ReportsHowTheProgramEnded) {
  ProcessTree tree = *ProcessTree::Spawn({.command = {"sh", "-c", "exit 7"}});
  EXPECT_EQ(AwaitEnd(tree), "exited with status 7");
  tree = *ProcessTree::Spawn({.command = {"sleep", "600"}});
  EXPECT_FALSE(tree.Poll());
  EXPECT_FALSE(tree.gone());
  kill(tree.pid(), SIGUSR1);
  EXPECT_EQ(AwaitEnd(tree), "was killed by SIGUSR1");
  EXPECT_EQ(tree.Poll()->code, 128 + SIGUSR1);
}

TEST_F(ProcessTreeTest, NamesAMissingProgramOrKeeper) {
  EXPECT_EQ(ProcessTree::Spawn({.command = {"no-such-program"}}).error().message,
            "cannot start no-such-program: No such file or directory");
  const std::string path = getenv("PATH");
  setenv("PATH", "/no-such-folder", 1);
  EXPECT_EQ(ProcessTree::Spawn({.command = {"/bin/true"}}).error().message,
            "cannot start /bin/true: cannot start tandem-keeper: No such file or directory");
  setenv("PATH", path.c_str(), 1);
}

TEST_F(ProcessTreeTest, OnlyTheProgramHoldsItsDescriptors) {
  Pipe output;
  ProcessTree tree = *ProcessTree::Spawn(
      {.command = {"sh", "-c", "ls /proc/$$/fd; echo $WORD; exec sleep 600 >&- 5>&-"},
       .environment = {{"WORD", "a b"}},
       .descriptors = {{STDOUT_FILENO, output.writer.get()}, {5, output.writer.get()}}});
  output.writer.Reset();
  EXPECT_EQ(*ReadToEnd(output.reader.get(), "output", 1000), "0\n1\n2\n5\na b\n");
  EXPECT_FALSE(tree.Poll());
}

TEST_F(ProcessTreeTest, TheProgramsDeathEndsItsDescendantsAndNoOthers) {
  Family doomed = StartFamily();
  Family other = StartFamily();
  ChildProcess bystander = *ChildProcess::Spawn({.command = {"sleep", "600"}});
  kill(doomed.tree.pid(), SIGKILL);
  EXPECT_EQ(AwaitEnd(doomed.tree), "was killed by SIGKILL");
  EXPECT_THAT(doomed.pids, Each(Not(Truly(Exists))));
  EXPECT_THAT(other.pids, Each(Truly(Exists)));
  EXPECT_FALSE(other.tree.Poll());
  EXPECT_FALSE(bystander.Poll());
}

TEST_F(ProcessTreeTest, AskingStopsEvenAFrozenProgramPolitely) {
  Family family = StartFamily();
  kill(family.tree.pid(), SIGSTOP);
  family.tree.AskToStop();
  EXPECT_EQ(AwaitEnd(family.tree), "was killed by SIGTERM");
  EXPECT_THAT(family.pids, Each(Not(Truly(Exists))));
  family.tree.AskToStop();
}

TEST_F(ProcessTreeTest, AStubbornProgramIsKilledAfterItsGrace) {
  const Pipe output;
  ProcessTree tree =
      *ProcessTree::Spawn({.command = {"sh", "-c", "trap '' TERM; echo $$; exec sleep 600"},
                           .descriptors = {{STDOUT_FILENO, output.writer.get()}}});
  EXPECT_EQ(output.ReadPids(), std::vector{tree.pid()});
  const TimePoint asked = Now();
  tree.AskToStop();
  tree.AskToStop();
  EXPECT_EQ(AwaitEnd(tree), "was killed by SIGKILL");
  EXPECT_GE(Now() - asked, std::chrono::seconds(3));
}

TEST_F(ProcessTreeTest, DestroyingItKillsAllEvenIfAllAreFrozen) {
  std::vector<pid_t> pids;
  {
    const Family family = StartFamily();
    pids = family.pids;
    for (const pid_t pid : pids) {
      kill(pid, SIGSTOP);
    }
  }
  EXPECT_THAT(pids, Each(Not(Truly(Exists))));
}

TEST_F(ProcessTreeTest, EitherKeeperCleansUpWhenTheOtherIsKilled) {
  for (const size_t keeper : {3, 4}) {
    Family family = StartFamily();
    kill(family.pids[keeper], SIGKILL);
    EXPECT_EQ(AwaitEnd(family.tree), "was killed by SIGKILL");
    // An inner keeper that has lost its parent is init's to reap.
    family.pids.resize(3);
    EXPECT_THAT(family.pids, Each(Not(Truly(Exists))));
  }
}

TEST_F(ProcessTreeTest, OutlastsTheThreadThatStartedItAndSignalsToItsKeepers) {
  std::optional<Family> family;
  std::thread([&] { family = StartFamily(); }).join();
  kill(family->pids[3], SIGTERM);
  kill(family->pids[4], SIGTERM);
  kill(family->tree.pid(), SIGUSR1);
  EXPECT_EQ(AwaitEnd(family->tree), "was killed by SIGUSR1");
}

TEST_F(ProcessTreeTest, TheOwnersSigkillLeavesNothing) {
  Pipe output;
  const pid_t owner = fork();
  if (owner == 0) {
    const auto tree = ProcessTree::Spawn({.command = {"sh", "-c", kFamily},
                                          .descriptors = {{STDOUT_FILENO, output.writer.get()},
                                                          {STDERR_FILENO, output.writer.get()}}});
    pause();
    _exit(1);
  }
  output.writer.Reset();
  EXPECT_EQ(output.ReadPids().size(), 2);
  kill(owner, SIGKILL);
  waitpid(owner, nullptr, 0);
  // Every descendant holds the pipe as its standard error.
  ASSERT_TRUE(WaitForFd(output.reader.get(), POLLIN, After(kPatience)));
  EXPECT_EQ(*ReadToEnd(output.reader.get(), "output", 1000), "");
}

TEST_F(ProcessTreeTest, ReapingOrphansLeavesOwnedChildrenToTheirOwners) {
  ChildProcess owned = *ChildProcess::Spawn({.command = {"sh", "-c", "exit 5"}});
  ProcessTree tree = *ProcessTree::Spawn({.command = {"sh", "-c", "exit 6"}});
  const pid_t orphan = fork();
  if (orphan == 0) {
    _exit(0);
  }
  for (const pid_t pid : {owned.pid(), orphan}) {
    siginfo_t ending{};
    ASSERT_EQ(waitid(P_PID, pid, &ending, WEXITED | WNOWAIT), 0);
  }
  ReapOrphans();
  EXPECT_FALSE(Exists(orphan));
  EXPECT_EQ(owned.Poll()->code, 5);
  EXPECT_EQ(AwaitEnd(tree), "exited with status 6");
}

}  // namespace
}  // namespace tandem::agent
