#include "agent/engine/mindie/stopper.h"

#include "agent/engine/external/answers.h"
#include "common/log.h"

namespace tandem::agent::mindie {
namespace {

// A stop is lost if it overtakes its request, as when prefill is just handing over.
constexpr auto kRepeatDelay = std::chrono::seconds(2);
constexpr auto kTimeout = std::chrono::seconds(2);
constexpr auto kIdleWait = std::chrono::minutes(1);
// Beyond this a request just runs to its end.
constexpr size_t kMaxErrands = 1 << 16;

}  // namespace

Stopper::Stopper(const std::string& model_name)
    : path_(fmt::format("/v2/models/{}/stopInfer", model_name)) {}

void Stopper::Stop(const http::Target& server, const std::string& request_id) {
  const std::lock_guard lock(mutex_);
  if (errands_.size() < kMaxErrands) {
    errands_.emplace(Now(), Errand{&server, request_id});
    errands_.emplace(After(kRepeatDelay), Errand{&server, request_id});
    changed_.notify_one();
  }
}

void Stopper::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (errands_.empty() || errands_.begin()->first > Now()) {
      const size_t known = errands_.size();
      const TimePoint due = errands_.empty() ? After(kIdleWait) : errands_.begin()->first;
      changed_.wait_until(lock, stop, due, [&] { return errands_.size() != known; });
      continue;
    }
    const Errand errand = errands_.extract(errands_.begin()).mapped();
    lock.unlock();
    // The ids are hexadecimal.
    const std::string body = fmt::format(R"({{"id":"{}"}})", errand.request_id);
    const Status sent = ExpectOk(
        http::Client(*errand.server).Fetch({path_, body}, {After(kTimeout), stop}, kMaxErrorBytes));
    if (!sent.ok()) {
      log::Debug("cannot stop request {}: {}", errand.request_id, sent.error().message);
    }
    lock.lock();
    // A frozen server must not hold up the others' stops.
    if (!sent.ok() && sent.error().code == Code::kDeadlineExceeded) {
      std::erase_if(errands_,
                    [&](const auto& entry) { return entry.second.server == errand.server; });
    }
  }
}

}  // namespace tandem::agent::mindie
