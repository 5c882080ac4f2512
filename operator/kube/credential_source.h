#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

#include "common/result.h"
#include "operator/kube/config.h"
#include "operator/kube/exec_plugin.h"
#include "operator/kube/timestamp.h"
#include "operator/kube/transport.h"

namespace tandem::kube {

// Keeps credentials fresh: it reads files again every minute, and runs a plugin again when what
// that gave expires. Thread-safe.
class CredentialSource {
 public:
  explicit CredentialSource(Config config,
                            std::function<WallTime()> now = std::chrono::system_clock::now);

  // When a refresh fails, as it may halfway through a rotation, the last good credentials stand.
  Result<Credentials> Current(const std::stop_token& stop);

  // Reports a 401. The next call of Current refreshes, unless another thread already has.
  void Reject(const Credentials& rejected);

 private:
  Status Refresh(const std::stop_token& stop);
  Result<Credentials> ReadConfigured() const;

  const Config config_;
  const std::function<WallTime()> now_;

  // Held during a refresh, so that one plugin runs at a time.
  std::mutex mutex_;
  std::optional<Credentials> current_;
  std::optional<ExecCredential> from_plugin_;
  WallTime refresh_at_;
};

}  // namespace tandem::kube
