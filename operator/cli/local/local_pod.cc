#include "operator/cli/local/local_pod.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/exit_code.h"
#include "common/files.h"
#include "operator/cli/local/budget.h"
#include "operator/cli/status/failures.h"
#include "operator/cli/status/report_text.h"
#include "operator/kube/fields.h"

namespace tandem::cli {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr const char* kLoopback = "127.0.0.1";
constexpr Duration kUnreadyProbeInterval = milliseconds(100);
constexpr Duration kReadyProbeInterval = milliseconds(500);
// A process that has lived this long was not in a crash loop, and is started again at once.
constexpr Duration kSteadyLife = seconds(10);
// However short the hang timeout, a busy machine may keep a process from answering for a while.
constexpr Duration kShortestSilenceLimit = seconds(10);
// For a program to stop its children and exit, once its drain has run out.
constexpr Duration kExitAllowance = seconds(15);
constexpr std::size_t kMaxLineBytes = 1000;

}  // namespace

Interruption LocalPod::Start(Launch launch, std::uint16_t port, Prober::Pages pages) {
  launch_ = std::move(launch);
  if (!context_.secrets.pod_flag.empty()) {
    launch_.arguments.push_back(context_.secrets.pod_flag);
  }
  address_ = {kLoopback, port};
  probes_ = {kLoopback, 0};
  if (const Status spawned = Spawn(); !spawned.ok()) {
    return Ending{kExitFailure, spawned.error().message};
  }
  auto ending =
      context_.supervisor.WaitFor(name_ + " to listen", kStepTimeout, [&] { return FindPorts(); });
  prober_.emplace(probes_, pages);
  return ending;
}

std::optional<api::AgentStatus> LocalPod::Probe() {
  if (phase_ != Phase::kListening || !prober_) {
    return std::nullopt;
  }
  auto result = prober_->Poll(ready_ ? kReadyProbeInterval : kUnreadyProbeInterval);
  if (!result) {
    return std::nullopt;
  }
  ready_ = result->ready;
  if (ready_) {
    problem_.clear();
  }
  return std::move(result->status);
}

std::optional<api::AgentFailure> LocalPod::Supervise() {
  if (const std::optional<Death> death = context_.supervisor.TakeDeath(name_)) {
    return NoteDeath(*death);
  }
  const Duration silence_limit = std::max<Duration>(
      seconds(context_.deployment.spec.hang_timeout_seconds), kShortestSilenceLimit);
  const bool is_frozen =
      (phase_ == Phase::kStarting && !FindPorts() && Now() - started_ > kStepTimeout) ||
      (phase_ == Phase::kListening && prober_ && prober_->silence() >= silence_limit);
  if (is_frozen || (phase_ == Phase::kTerminating && Now() >= due_)) {
    killed_as_frozen_ = is_frozen;
    context_.supervisor.Signal(name_, SIGKILL);
  }
  if (phase_ == Phase::kBackingOff && Now() >= due_) {
    if (const Status spawned = Spawn(); !spawned.ok()) {
      problem_ = spawned.error().message;
      context_.console.Print(PrintableLine(fmt::format("{}: {}", name_, problem_)));
      BackOff();
    }
  }
  return std::nullopt;
}

void LocalPod::Terminate() {
  phase_ = has_process() ? Phase::kTerminating : Phase::kTerminated;
  due_ = After(seconds(context_.deployment.spec.drain_timeout_seconds) + kExitAllowance);
  ready_ = false;
  context_.supervisor.Signal(name_, SIGTERM);
  context_.supervisor.Signal(name_, SIGCONT);
}

void LocalPod::Renew() {
  phase_ = Phase::kBackingOff;
  due_ = Now();
  problem_.clear();
  restarts_ = 0;
  early_ends_ = 0;
  crashes_ = 0;
}

bool LocalPod::IsCrashLooping() const {
  return !problem_.empty() && crashes_ > context_.deployment.spec.max_restarts;
}

PodReport LocalPod::Report() const {
  return {.name = name_,
          .ready = ready_,
          .restarts = restarts_,
          .problem = problem_,
          .pid = phase_ == Phase::kStarting ? 0 : pid_,
          .probe_address = probes_.port == 0 ? "" : probes_.ToString()};
}

Status LocalPod::Spawn() {
  unlink(PortFile().c_str());
  Launch launch = launch_;
  launch.arguments.push_back("--listen=" + address_.ToString());
  launch.arguments.push_back("--probe-listen=" + probes_.ToString());
  launch.arguments.push_back("--port-file=" + PortFile());
  TANDEM_ASSIGN_OR_RETURN(pid_, context_.supervisor.StartServer(launch));
  phase_ = Phase::kStarting;
  started_ = Now();
  killed_as_frozen_ = false;
  if (prober_) {
    prober_->Forget();
  }
  return {};
}

bool LocalPod::FindPorts() {
  const auto text = ReadFile(PortFile(), 4096);
  const auto ports = kube::ParseObject(text.ok() ? *text : "");
  if (!ports.ok()) {
    return false;
  }
  address_.port = kube::NumberAt(*ports, {"port"});
  probes_.port = kube::NumberAt(*ports, {"probePort"});
  phase_ = Phase::kListening;
  context_.console.Print(fmt::format("{}: pid {}, address {}, probes http://{}\n", name_, pid_,
                                     address_.ToString(), probes_.ToString()));
  return true;
}

std::optional<api::AgentFailure> LocalPod::NoteDeath(const Death& death) {
  pid_ = 0;
  ready_ = false;
  if (phase_ == Phase::kTerminating) {
    phase_ = Phase::kTerminated;
    return std::nullopt;
  }
  const Duration life = Now() - started_;
  const Duration window = seconds(context_.deployment.spec.restart_window_seconds);
  early_ends_ = life >= std::min(kSteadyLife, window) ? 0 : early_ends_;
  crashes_ = life >= window ? 0 : crashes_;
  ++restarts_;
  BackOff();
  const ExitStatus& status = death.status;
  if (status.code == kExitOk) {
    context_.console.Print(name_ + ": was told to stop; starting it again\n");
    return std::nullopt;
  }
  crashes_ += status.code == kExitBadModel ? 0 : 1;
  problem_ = api::CleanLine(
      fmt::format("{} {}{}{}", launch_.program,
                  killed_as_frozen_ ? "stopped answering, and was killed" : status.Describe(),
                  death.cause.empty() ? "" : ": ", death.cause),
      kMaxLineBytes);
  api::AgentFailure failure = {.time = FormatFailureTime(std::chrono::system_clock::now()),
                               .message = problem_,
                               .exit_code = status.code};
  if (status.signal != 0) {
    failure.signal = status.signal;
  }
  for (const std::string& line : death.last_lines) {
    failure.last_lines.push_back(api::CleanLine(line, kMaxLineBytes));
  }
  return failure;
}

void LocalPod::BackOff() {
  phase_ = Phase::kBackingOff;
  due_ = After(RestartDelay(early_ends_++));
}

std::string LocalPod::PortFile() const {
  return context_.scratch.PathOf(name_ + ".ports");
}

}  // namespace tandem::cli
