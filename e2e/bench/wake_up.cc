// How long a message takes to reach a process that has slept for 20 ms, through a rank's ring and,
// as the baseline, through a pipe. Prints "ring NANOSECONDS" or "pipe NANOSECONDS" for each.

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "agent/shm/segment.h"
#include "common/exit_code.h"

namespace tandem {
namespace {

constexpr int kMessages = 250;
constexpr auto kPause = std::chrono::milliseconds(20);
constexpr auto kWriteTimeout = std::chrono::seconds(10);

int64_t NowInNanoseconds() {
  return std::chrono::nanoseconds(Now().time_since_epoch()).count();
}

// The two take turns, so that both meet the same load on the machine.
Status Write(shm::Ring ring, int pipe) {
  for (int message = 0; message < kMessages; ++message) {
    std::this_thread::sleep_for(kPause);
    TANDEM_RETURN_IF_ERROR(ring.Write(std::to_string(NowInNanoseconds()), After(kWriteTimeout)));
    std::this_thread::sleep_for(kPause);
    const int64_t sent = NowInNanoseconds();
    if (write(pipe, &sent, sizeof sent) < 0) {
      return ErrnoError("cannot write the pipe");
    }
  }
  return {};
}

Status Read(shm::Ring ring, int pipe) {
  std::string text;
  for (int message = 0; message < kMessages; ++message) {
    TANDEM_RETURN_IF_ERROR(ring.Await(text));
    const int64_t received = NowInNanoseconds();
    fmt::print("ring {}\n", received - std::stoll(text));
    int64_t sent = 0;
    if (read(pipe, &sent, sizeof sent) != sizeof sent) {
      return ErrnoError("cannot read the pipe");
    }
    fmt::print("pipe {}\n", NowInNanoseconds() - sent);
  }
  return {};
}

Status Measure() {
  TANDEM_ASSIGN_OR_RETURN(const shm::Segment segment, shm::Segment::Create());
  const shm::Ring ring = segment.ToRank(shm::Channel::kExecute);
  std::array<int, 2> ends{};
  const pid_t writer = pipe(ends.data()) == 0 ? fork() : -1;
  if (writer < 0) {
    return ErrnoError("cannot start the writer");
  }
  if (writer == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return Write(ring, ends[1]);
  }
  TANDEM_RETURN_IF_ERROR(Read(ring, ends[0]));
  waitpid(writer, nullptr, 0);
  return {};
}

}  // namespace
}  // namespace tandem

int main() {
  if (const tandem::Status status = tandem::Measure(); !status.ok()) {
    fmt::print(stderr, "{}\n", status.error().message);
    return tandem::kExitFailure;
  }
  return tandem::kExitOk;
}
