#include "operator/runtime/watcher.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/hash.h"
#include "common/log.h"
#include "common/sleep.h"
#include "operator/kube/fields.h"

namespace tandem::runtime {
namespace {

// kube-rs's choice. It also bounds how long a dead connection goes unnoticed.
constexpr auto kWatchDuration = std::chrono::seconds(290);
// The rest are client-go's.
constexpr Duration kShortestEmptyWatch = std::chrono::seconds(1);
constexpr Duration kFirstBackoff = std::chrono::milliseconds(800);
constexpr Duration kMaxBackoff = std::chrono::seconds(30);
constexpr Duration kBackoffResetsAfter = std::chrono::minutes(2);

// Whether the failure lies with the connection or the credentials, and not with our position.
bool CanResumeAfter(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kDeadlineExceeded ||
         error.code == Code::kUnauthenticated;
}

}  // namespace

Watcher::Watcher(kube::Client& client, kube::Selection selection, Mirror& mirror,
                 std::function<TimePoint()> now)
    : client_(client), selection_(std::move(selection)), mirror_(mirror), now_(std::move(now)) {}

Duration Watcher::Step() {
  Transition transition = std::visit([this](const auto& state) { return Advance(state); }, state_);
  state_ = std::move(transition.next);
  if (transition.outcome.ok()) {
    return transition.pause;
  }
  const Error& error = transition.outcome.error();
  const Duration delay = BackOff();
  if (error.code != Code::kCancelled) {
    log::Warn("watching {}: {}; {} again in {:.1f} s", selection_.resource.plural, error.message,
              std::holds_alternative<Listing>(state_) ? "listing" : "watching", ToSeconds(delay));
  }
  return delay;
}

void Watcher::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Sleep(Step(), stop);
  }
}

Watcher::Transition Watcher::Advance(const Listing& /*state*/) {
  mirror_.BeginList();
  const Result<std::string> version = client_.List(
      selection_, [this](nlohmann::json object) { mirror_.AddListed(std::move(object)); });
  if (version.ok()) {
    is_refused_ = false;
    mirror_.EndList(*version);
    return {Watching{*version}, {}};
  }
  if (version.error().code == Code::kNotFound && loss_) {
    mirror_.MarkAbsent();
    return {Listing{}, {}, kAbsenceInterval};
  }
  // The server refuses a kind that we have no right to, whether or not it exists.
  if (version.error().code == Code::kPermissionDenied && loss_) {
    mirror_.MarkAbsent();
    if (!std::exchange(is_refused_, true)) {
      log::Warn("{} until the operator may list {}: {}", *loss_, selection_.resource.plural,
                version.error().message);
    }
    return {Listing{}, {}, BackOff()};
  }
  if (version.error().code == Code::kNotFound) {
    return {Listing{}, Error{Code::kNotFound, version.error().message + "; is its CRD installed?"}};
  }
  return {Listing{}, version.error()};
}

Watcher::Transition Watcher::Advance(Watching state) {
  const TimePoint started = now_();
  const std::string from = state.resource_version;
  const Status ended = client_.Watch(
      selection_, from, kWatchDuration, [&](kube::Change change, nlohmann::json object) {
        state.resource_version = kube::TextAt(object, {"metadata", "resourceVersion"});
        mirror_.Apply(change, std::move(object));
      });
  if (!ended.ok() && !CanResumeAfter(ended.error())) {
    return {Listing{}, ended};
  }
  if (ended.ok() && state.resource_version == from && now_() - started < kShortestEmptyWatch) {
    return {state, Error{Code::kUnavailable, "the watch ended at once"}};
  }
  return {state, ended};
}

Duration Watcher::BackOff() {
  const TimePoint now = now_();
  if (now - std::exchange(last_failure_, now) > kBackoffResetsAfter) {
    backoff_ = Duration::zero();
  }
  backoff_ = std::clamp(backoff_ * 2, kFirstBackoff, kMaxBackoff);
  return backoff_ + Duration(RandomNumber() % backoff_.count());
}

}  // namespace tandem::runtime
