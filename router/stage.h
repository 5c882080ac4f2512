#pragma once

#include <array>
#include <cstddef>

namespace tandem::router {

// How far an attempt has come.
enum class Stage {
  // It waits for a decode slot.
  kQueue,
  kPrefill,
  // From the hand-off until decode's first token.
  kTransfer,
  kDecode,
};

inline constexpr std::array kStageNames = {"queue", "prefill", "transfer", "decode"};

inline const char* NameOf(Stage stage) {
  return kStageNames[static_cast<size_t>(stage)];
}

}  // namespace tandem::router
