#include "operator/runtime/event_recorder.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "common/log.h"
#include "common/text.h"

namespace tandem::runtime {
namespace {

// As in client-go.
constexpr Duration kRefillInterval = std::chrono::minutes(5);
constexpr size_t kMaxAllowances = 4096;
// The API's limit is 1024, and Abbreviate adds three.
constexpr size_t kMaxMessageBytes = 1000;

}  // namespace

EventRecorder::EventRecorder(kube::Client& client, std::string component,
                             std::function<TimePoint()> now)
    : client_(client), component_(std::move(component)), now_(std::move(now)) {}

bool EventRecorder::Record(Event event) {
  const std::lock_guard lock(mutex_);
  if (allowances_.size() >= kMaxAllowances) {
    allowances_.clear();
  }
  TokenBucket& allowance =
      allowances_.try_emplace(event.about.uid + event.reason, kBurst, kRefillInterval)
          .first->second;
  if (waiting_.size() >= kMaxWaiting || !allowance.TryTake(now_())) {
    return false;
  }
  event.message = Abbreviate(event.message, kMaxMessageBytes);
  waiting_.push_back({std::move(event), std::chrono::system_clock::now()});
  recorded_.notify_one();
  return true;
}

void EventRecorder::Flush() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    const Waiting next = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    Send(next);
    lock.lock();
  }
}

void EventRecorder::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Flush();
    std::unique_lock lock(mutex_);
    recorded_.wait(lock, stop, [this] { return !waiting_.empty(); });
  }
}

void EventRecorder::Send(const Waiting& waiting) {
  const Event& event = waiting.event;
  const kube::ObjectKey& key = event.about.key;
  const std::string time = kube::FormatTime(waiting.time);
  // Names that sort by time keep the order of events within one second.
  const std::string name =
      fmt::format("{}.{:x}", key.name, waiting.time.time_since_epoch().count());
  const nlohmann::json object = {{"apiVersion", "v1"},
                                 {"kind", "Event"},
                                 {"metadata", {{"name", name}, {"namespace", key.namespace_name}}},
                                 {"involvedObject",
                                  {{"apiVersion", event.resource.api_version},
                                   {"kind", event.resource.kind},
                                   {"namespace", key.namespace_name},
                                   {"name", key.name},
                                   {"uid", event.about.uid}}},
                                 {"type", event.warning ? "Warning" : "Normal"},
                                 {"reason", event.reason},
                                 {"message", event.message},
                                 {"source", {{"component", component_}}},
                                 {"firstTimestamp", time},
                                 {"lastTimestamp", time},
                                 {"count", 1}};
  const Result<nlohmann::json> created = client_.Create(kube::kEvents, object);
  if (!created.ok() && created.error().code != Code::kCancelled) {
    log::Warn("{}: lost the event {}: {}", key.ToString(), event.reason, created.error().message);
  }
}

}  // namespace tandem::runtime
