#include "common/rpc/library_log.h"

#include <grpc/support/log.h>

#include <map>
#include <mutex>
#include <string_view>

#include "common/clock.h"
#include "common/log.h"

namespace tandem::rpc {
namespace {

constexpr auto kQuietTime = std::chrono::minutes(1);

struct Silences {
  std::mutex mutex;
  // By the place in gRPC's source that logs.
  std::map<std::pair<std::string, int>, TimePoint> ends;
};

void Relay(gpr_log_func_args* entry) {
  // Never destroyed, since gRPC's threads outlive main.
  static Silences& silences = *new Silences();
  if (entry->severity != GPR_LOG_SEVERITY_ERROR) {
    // These come only if GRPC_VERBOSITY asks for them.
    log::Info("gRPC: {}", entry->message);
    return;
  }
  // A server says this of each caller that dials its address. It is no fault: both ends check the
  // name in the other's certificate.
  if (std::string_view(entry->message).starts_with("No match found for server name")) {
    log::Debug("gRPC: {}", entry->message);
    return;
  }
  const std::lock_guard lock(silences.mutex);
  TimePoint& end = silences.ends[{entry->file, entry->line}];
  if (Now() >= end) {
    end = After(kQuietTime);
    log::Warn("gRPC: {}", entry->message);
  }
}

}  // namespace

void RelayLibraryLog() {
  gpr_set_log_function(Relay);
}

}  // namespace tandem::rpc
