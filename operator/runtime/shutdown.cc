#include "operator/runtime/shutdown.h"

#include "common/sleep.h"

namespace tandem::runtime {

void Shutdown::Follow(const std::stop_token& stop) {
  const std::stop_callback begin(stop, [this] { begun_.request_stop(); });
  while (!begun_.stop_requested()) {
    Sleep(std::chrono::hours(1), begun());
  }
  writes_end_ = After(kWritesEndAfter);
  Sleep(kCancelAfter, cancelled());
  Cancel();
}

bool Shutdown::Cancel() {
  const bool is_first = cancelled_.request_stop();
  begun_.request_stop();
  return is_first;
}

}  // namespace tandem::runtime
