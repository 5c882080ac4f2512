#include "common/signals.h"

namespace tandem {

SignalWaiter::SignalWaiter(std::initializer_list<int> signals) {
  sigemptyset(&signals_);
  for (const int number : signals) {
    sigaddset(&signals_, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  // An inherited "ignore" of SIGCHLD would make the kernel discard children's exit statuses.
  for (const int number : signals) {
    std::signal(number, SIG_DFL);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

std::optional<int> SignalWaiter::WaitUntil(TimePoint deadline) const {
  while (true) {
    const timespec left = ToTimespec(TimeUntil(deadline));
    const int number = sigtimedwait(&signals_, nullptr, &left);
    if (number > 0) {
      return number;
    }
    if (errno != EINTR) {
      return std::nullopt;
    }
  }
}

}  // namespace tandem
