// Prints mean microseconds, for one size.
//
//   growth-bench sequences N    of a step: the agent's execution loop, and the rank between passes
//   growth-bench instances N    of a request: the router's choice of a decode and a prefill

#include <fmt/core.h>

#include <atomic>

#include "common/exit_code.h"
#include "e2e/bench/stand_in/running_batch.h"
#include "router/instances/table.h"

namespace tandem::bench {
namespace {

constexpr int kSteps = 200;
constexpr int kRequests = 2000;

double MicrosecondsEach(Duration total, int64_t count) {
  return ToSeconds(total) * 1e6 / count;
}

void MeasureSteps(uint32_t sequences) {
  // The rank's thread outlives the batch.
  static std::atomic<Duration::rep> idle = 0;
  static std::atomic<int64_t> passes = 0;
  const auto note = [](const Pass& pass) {
    idle += pass.idle.count();
    ++passes;
  };
  RunningBatch batch(sequences,
                     {.step = std::chrono::milliseconds(2), .spins = true, .note = note});
  const auto run = [&batch] {
    for (int steps = 0; steps < kSteps;) {
      steps += batch.TakeTokens();
    }
  };
  run();
  idle = 0;
  passes = 0;
  const Duration before = batch.LoopCpuTime();
  run();
  fmt::print("{} {}\n", MicrosecondsEach(batch.LoopCpuTime() - before, passes),
             MicrosecondsEach(Duration(idle), passes));
}

// Half are prefills. As in a cluster, the roles' addresses are mixed.
void MeasureChoices(uint32_t instances) {
  router::InstanceTable table;
  for (uint32_t number = 0; number < instances; ++number) {
    const auto instance = std::make_shared<router::Instance>();
    instance->address = fmt::format("10.244.{}.{}:8470", number / 250, number % 250);
    instance->present = true;
    v1::InstanceState& state = instance->state;
    state.set_role(number % 2 == 0 ? v1::ROLE_PREFILL : v1::ROLE_DECODE);
    state.set_revision("dfdc928a");
    state.set_model("chat");
    state.set_ready(true);
    *state.mutable_release() = rpc::OwnRelease();
    table.Add(instance);
  }
  const router::Demand demand{.model = "chat"};
  const TimePoint start = Now();
  for (int request = 0; request < kRequests; ++request) {
    const router::Assignment decode = table.PickDecode(demand).value();
    table.PickPrefill(decode.instance()).value();
  }
  fmt::print("{}\n", MicrosecondsEach(Now() - start, kRequests));
}

}  // namespace
}  // namespace tandem::bench

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const uint32_t size = std::stoul(words.at(1));
  if (words[0] == "sequences") {
    tandem::bench::MeasureSteps(size);
  } else {
    tandem::bench::MeasureChoices(size);
  }
  return tandem::kExitOk;
}
