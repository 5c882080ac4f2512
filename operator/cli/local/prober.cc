#include "operator/cli/local/prober.h"

#include <algorithm>

#include "common/http/client.h"

namespace tandem::cli {
namespace {

// Short, since our exit waits for a probe that is under way.
constexpr Duration kProbeTimeout = std::chrono::seconds(2);

ProbeResult Probe(const HostPort& address, Prober::Pages pages) {
  const auto readiness = http::Get(address, "/readyz", kProbeTimeout);
  ProbeResult result = {.answered = readiness.ok(),
                        .ready = readiness.ok() && readiness->status == 200};
  if (result.answered && pages == Prober::Pages::kReadinessAndStatus) {
    const auto page = http::Get(address, api::kAgentStatusPath, kProbeTimeout);
    if (auto status = api::ParseAgentStatus(page.ok() ? page->body : ""); status.ok()) {
      result.status = *std::move(status);
    }
  }
  return result;
}

}  // namespace

std::optional<ProbeResult> Prober::Poll(Duration interval) {
  if (!pending_.valid()) {
    if (Now() >= asked_ + interval) {
      asked_ = Now();
      pending_ = std::async(std::launch::async, Probe, address_, pages_);
    }
    return std::nullopt;
  }
  if (pending_.wait_for(Duration::zero()) != std::future_status::ready) {
    return std::nullopt;
  }
  ProbeResult result = pending_.get();
  if (std::exchange(is_outdated_, false)) {
    return std::nullopt;
  }
  const Duration elapsed = std::min(Now() - last_result_, kProbeTimeout + interval);
  last_result_ = Now();
  silence_ = result.answered ? Duration::zero() : silence_ + elapsed;
  return result;
}

void Prober::Forget() {
  is_outdated_ = pending_.valid();
  last_result_ = Now();
  silence_ = Duration::zero();
}

}  // namespace tandem::cli
