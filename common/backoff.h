#pragma once

#include <algorithm>
#include <cstdint>

namespace tandem {

// The delay before a retry that has had `earlier_retries` before it: none at first, then
// `shortest`, which doubles up to `longest`.
template <typename Delay>
Delay Backoff(int64_t earlier_retries, Delay shortest, Delay longest) {
  Delay delay = Delay::zero();
  for (; earlier_retries > 0 && delay < longest; --earlier_retries) {
    delay = std::clamp<Delay>(2 * delay, shortest, longest);
  }
  return delay;
}

}  // namespace tandem
