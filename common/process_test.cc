#include "common/process.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>

#include <array>
#include <csignal>

#include "common/files.h"
#include "common/unique_fd.h"

namespace tandem {
namespace {

constexpr auto kPatience = std::chrono::seconds(60);

struct Piped {
  ChildProcess process;
  UniqueFd output;
};

Piped SpawnPiped(ProcessSpec spec) {
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  const UniqueFd writer(ends[1]);
  spec.descriptors[STDOUT_FILENO] = writer.get();
  return {*ChildProcess::Spawn(spec), UniqueFd(ends[0])};
}

std::string OutputOf(const ProcessSpec& spec) {
  const Piped child = SpawnPiped(spec);
  return *ReadToEnd(child.output.get(), "output", 1000);
}

TEST(ChildProcess, ReportsHowItEnded) {
  auto exited = ChildProcess::Spawn({.command = {"sh", "-c", "exit 7"}});
  EXPECT_EQ(exited->WaitUntil(After(kPatience))->Describe(), "exited with status 7");
  auto killed = ChildProcess::Spawn({.command = {"sleep", "600"}});
  EXPECT_FALSE(killed->Poll());
  killed->Signal(SIGTERM);
  EXPECT_EQ(killed->WaitUntil(After(kPatience))->Describe(), "was killed by SIGTERM");
}

TEST(ChildProcess, NamesAMissingProgram) {
  EXPECT_EQ(ChildProcess::Spawn({.command = {"no-such-program"}}).error().message,
            "cannot start no-such-program: No such file or directory");
}

TEST(ChildProcess, PassesArgumentsAndVariablesAsText) {
  EXPECT_EQ(OutputOf({.command = {"printf", "%s", "$HOME; *"}}), "$HOME; *");
  EXPECT_EQ(OutputOf({.command = {"printenv", "HOME"}, .environment = {{"HOME", "a=b"}}}), "a=b\n");
}

TEST(ChildProcess, InheritsOnlyTheDescriptorsThatItIsGiven) {
  const UniqueFd leaky(open("/dev/null", O_RDONLY));
  const ProcessSpec spec{.command = {"sh", "-c", "ls /proc/$$/fd; true"},
                         .descriptors = {{9, leaky.get()}}};
  EXPECT_EQ(OutputOf(spec), "0\n1\n2\n9\n");
}

TEST(ChildProcess, StopKillsAStubbornChildAndItsChildren) {
  Piped child = SpawnPiped({.command = {"sh", "-c", "trap '' TERM; sleep 600 & echo up; wait"}});
  ASSERT_TRUE(WaitForFd(child.output.get(), POLLIN, After(kPatience)));
  child.process.Stop(SIGTERM, std::chrono::milliseconds(10));
  EXPECT_EQ(child.process.Poll()->signal, SIGKILL);
  // The pipe ends only when the grandchild has gone too.
  EXPECT_EQ(*ReadToEnd(child.output.get(), "output", 1000), "up\n");
}

}  // namespace
}  // namespace tandem
