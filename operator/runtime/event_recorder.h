#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

#include "common/clock.h"
#include "operator/kube/client.h"
#include "operator/kube/object.h"
#include "operator/kube/timestamp.h"
#include "operator/runtime/token_bucket.h"

namespace tandem::runtime {

struct Event {
  kube::Resource resource;
  kube::ObjectMeta about;
  bool warning = false;
  std::string reason;
  std::string message;
};

// Sends events in the background, once each. They are for people, and any may be lost.
class EventRecorder {
 public:
  static constexpr size_t kMaxWaiting = 1000;
  // An object gets this many for each reason, and then one every five minutes. So a flood of one
  // kind hides no other.
  static constexpr int kBurst = 25;

  EventRecorder(kube::Client& client, std::string component, std::function<TimePoint()> now = Now);

  // Never blocks. False if the event was dropped.
  bool Record(Event event);

  // Sends what is waiting.
  void Flush();

  void Run(const std::stop_token& stop);

 private:
  struct Waiting {
    Event event;
    kube::WallTime time;
  };

  void Send(const Waiting& waiting);

  kube::Client& client_;
  const std::string component_;
  const std::function<TimePoint()> now_;

  std::mutex mutex_;
  std::condition_variable_any recorded_;
  std::deque<Waiting> waiting_;
  // By UID and reason.
  std::map<std::string, TokenBucket> allowances_;
};

}  // namespace tandem::runtime
