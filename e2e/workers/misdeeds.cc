#include "e2e/workers/misdeeds.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <thread>

#include "common/clock.h"

namespace tandem::faulty {
namespace {

constexpr auto kProgressInterval = std::chrono::milliseconds(50);
// Longer than any test, so that only a leak lasts this long.
constexpr unsigned kStraySeconds = 1800;

[[noreturn]] void Refuse(const Order& order) {
  Abort(fmt::format("cannot obey \"{} {}\" here", order.verb, order.arguments));
}

double LeadingNumber(const Order& order) {
  double number = 0;
  if (!(std::istringstream(order.arguments) >> number)) {
    Refuse(order);
  }
  return number;
}

bool IsPoisoned(const Order& order, const Occasion& occasion) {
  const auto token = static_cast<int32_t>(LeadingNumber(order));
  const auto is_poison = [token](const worker::BatchToken& one) { return one.token == token; };
  return (occasion.decodes || !order.arguments.ends_with(" decode")) &&
         std::any_of(occasion.batch.begin(), occasion.batch.end(), is_poison);
}

void Dawdle(double seconds, const Occasion& occasion) {
  const std::chrono::duration<double> length(seconds);
  const TimePoint end = After(std::chrono::duration_cast<Duration>(length));
  while (Now() < end) {
    std::this_thread::sleep_until(std::min(end, After(kProgressInterval)));
    if (occasion.rank != nullptr) {
      occasion.rank->note_progress();
    }
  }
}

[[noreturn]] void Stick() {
  while (true) {
    pause();
  }
}

[[noreturn]] void Spin() {
  while (Now() < TimePoint::max()) {
  }
  Stick();
}

[[noreturn]] void Linger() {
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);
  prctl(PR_SET_NAME, "faulty-stray");
  alarm(kStraySeconds);
  Stick();
}

// Three strays, which keep the rank's descriptors: a child in a session of its own, that one's
// child, and a daemon whose parent has gone.
void ForkStrays() {
  if (_Fork() == 0) {
    setsid();
    _Fork();
    Linger();
  }
  const pid_t parent_of_daemon = _Fork();
  if (parent_of_daemon == 0) {
    setsid();
    if (_Fork() == 0) {
      Linger();
    }
    _exit(0);
  }
  waitpid(parent_of_daemon, nullptr, 0);
}

// It would otherwise leave by itself when its rings close.
void RefuseToStop() {
  std::signal(SIGTERM, SIG_IGN);
  std::atexit(Stick);
}

[[noreturn]] void Crash(int signal) {
  // A core dump would delay the death.
  prctl(PR_SET_DUMPABLE, 0);
  raise(signal);
  Stick();
}

Status CarryOut(const Order& order, const Occasion& occasion) {
  if (order.verb == "slow") {
    Dawdle(LeadingNumber(order), occasion);
  } else if (order.verb == "stick") {
    Stick();
  } else if (order.verb == "spin") {
    Spin();
  } else if (order.verb == "exit") {
    _exit(static_cast<int>(LeadingNumber(order)));
  } else if (order.verb == "abort" || order.verb == "poison") {
    Crash(SIGABRT);
  } else if (order.verb == "segv") {
    Crash(SIGSEGV);
  } else if (order.verb == "fork") {
    ForkStrays();
  } else if (order.verb == "ignore-sigterm") {
    RefuseToStop();
  } else if (order.verb == "device-error" && occasion.rank != nullptr) {
    const std::string message = order.arguments.empty() ? "the device failed" : order.arguments;
    occasion.rank->report_device_fault(message);
    return Error{Code::kInternal, message};
  } else {
    Refuse(order);
  }
  return {};
}

}  // namespace

Status Obey(const OrderFolder& folder, const Occasion& occasion) {
  for (const Order& order : folder.Take(occasion.moment)) {
    if (order.verb == "poison" && !IsPoisoned(order, occasion)) {
      continue;
    }
    const bool is_pace = order.verb == "slow" && order.standing && occasion.moment == "step";
    if (!is_pace) {
      folder.Record(order);
    }
    TANDEM_RETURN_IF_ERROR(CarryOut(order, occasion));
  }
  return {};
}

}  // namespace tandem::faulty
