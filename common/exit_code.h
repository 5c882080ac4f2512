#pragma once

namespace tandem {

inline constexpr int kExitOk = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
// The model is missing, corrupt or unusable. The operator turns this into a condition.
inline constexpr int kExitBadModel = 3;
// The pod's accelerators are not described, or not as they must be. Likewise a condition.
inline constexpr int kExitBadDevices = 4;

}  // namespace tandem
