#include "agent/shm/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tandem::shm {

void Doorbell::Ring() {
  if (asleep_.load() != 0) {
    // Clearing the word makes a FUTEX_WAIT that has not yet entered the kernel return at once.
    asleep_.store(0);
    syscall(SYS_futex, &asleep_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
  }
}

void Doorbell::Sleep(TimePoint deadline) {
  const timespec timeout = ToTimespec(TimeUntil(deadline));
  syscall(SYS_futex, &asleep_, FUTEX_WAIT, 1, &timeout, nullptr, 0);
}

}  // namespace tandem::shm
