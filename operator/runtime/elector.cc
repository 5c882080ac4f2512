#include "operator/runtime/elector.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/log.h"
#include "common/sleep.h"
#include "operator/kube/fields.h"
#include "operator/kube/timestamp.h"

namespace tandem::runtime {
namespace {

using nlohmann::json;

// Bounds how long a released Lease lies free.
constexpr Duration kStandbyInterval = std::chrono::seconds(1);
constexpr int64_t kMaxTransitions = std::numeric_limits<int32_t>::max();

// A Lease's times have exactly six fractional digits.
std::string LeaseTime() {
  const kube::WallTime now = std::chrono::system_clock::now();
  const auto fraction = now - std::chrono::floor<std::chrono::seconds>(now);
  std::string text = kube::FormatTime(now);
  return text.insert(text.size() - 1,
                     fmt::format(".{:06}", fraction / std::chrono::microseconds(1)));
}

bool IsStaleView(const Error& error) {
  return error.code == Code::kAborted || error.code == Code::kAlreadyExists ||
         error.code == Code::kNotFound;
}

}  // namespace

Elector::Elector(kube::Client& client, Election election, std::function<TimePoint()> now)
    : client_(client), election_(std::move(election)), now_(std::move(now)) {}

Duration Elector::Step() {
  state_ = std::visit([this](const auto& state) { return this->Advance(state); }, state_);
  if (std::holds_alternative<Standby>(state_)) {
    return kStandbyInterval;
  }
  const TimePoint now = now_();
  return std::clamp(term_end_.load(), now, now + election_.renew_interval()) - now;
}

bool Elector::Campaign(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const Duration wait = Step();
    if (!std::holds_alternative<Standby>(state_)) {
      return true;
    }
    Sleep(wait, stop);
  }
  return false;
}

Status Elector::Hold(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const Duration wait = Step();
    if (const auto* retired = std::get_if<Retired>(&state_)) {
      return retired->cause;
    }
    Sleep(wait, stop);
  }
  return {};
}

Status Elector::Release() {
  const bool has_won = std::holds_alternative<Leading>(state_);
  state_ = Retire({});
  if (!has_won) {
    return {};
  }
  TANDEM_ASSIGN_OR_RETURN(const LeaseRecord record, Read());
  if (record.holder == election_.identity) {
    const json spec = {{"holderIdentity", ""}, {"leaseDurationSeconds", 1}};
    TANDEM_RETURN_IF_ERROR(client_.Patch(kube::kLeases, record.meta, {{"spec", spec}}));
    log::Info("released the lease {}", election_.lease.ToString());
  }
  return {};
}

Elector::State Elector::Advance(Standby state) {
  const Result<LeaseRecord> record = Read();
  if (!record.ok()) {
    log::Warn("cannot read the lease {}: {}", election_.lease.ToString(), record.error().message);
    return state;
  }
  Observe(*record, state);
  if (now_() < state.free_at) {
    informed_ = true;
    return state;
  }
  const Result<LeaseRecord> claimed = Claim(*record);
  if (!claimed.ok()) {
    const bool lost_a_race =
        claimed.error().code == Code::kAborted || claimed.error().code == Code::kAlreadyExists;
    log::Write(lost_a_race ? log::Level::kDebug : log::Level::kWarn,
               fmt::format("cannot take the lease {}: {}", election_.lease.ToString(),
                           claimed.error().message));
    return state;
  }
  informed_ = true;
  log::Info("leading as {}, with the lease {}", election_.identity, election_.lease.ToString());
  return Leading{.held = *claimed};
}

Elector::State Elector::Advance(Leading state) {
  if (!leading()) {
    const std::string cause =
        state.last_failure.empty() ? "this process was paused or starved" : state.last_failure;
    return Retire(
        Error{Code::kDeadlineExceeded,
              fmt::format("lost the lease {}: not renewed for {:.0f} s: {}",
                          election_.lease.ToString(), ToSeconds(election_.term()), cause)});
  }
  Result<LeaseRecord> renewed = Claim(state.held);
  // Perhaps only the answer to the last renewal was lost, or someone edited or deleted the Lease.
  if (!renewed.ok() && IsStaleView(renewed.error())) {
    const Result<LeaseRecord> record = Read();
    if (record.ok() && !record->meta.uid.empty() && record->holder != election_.identity) {
      return Retire(Error{Code::kAborted, fmt::format("lost the lease {}: its holder is now \"{}\"",
                                                      election_.lease.ToString(), record->holder)});
    }
    renewed = record.ok() ? Claim(*record) : record;
  }
  if (!renewed.ok()) {
    state.last_failure = renewed.error().message;
    log::Warn("cannot renew the lease {}: {}", election_.lease.ToString(), state.last_failure);
    return state;
  }
  return Leading{.held = *renewed};
}

void Elector::Observe(const LeaseRecord& record, Standby& state) {
  const LeaseRecord before = std::exchange(state.seen, record);
  if (record.meta.resource_version == before.meta.resource_version) {
    return;
  }
  // The holder of a deleted Lease does not know yet, and may have just renewed it.
  const LeaseRecord& binding = record.meta.uid.empty() ? before : record;
  // Our own name is there if the answer to our claim was lost.
  const bool is_free = binding.holder.empty() || binding.holder == election_.identity;
  state.free_at = is_free ? TimePoint::min() : now_() + binding.duration;
  if (!is_free && binding.holder != before.holder) {
    log::Info("standing by: {} holds the lease {}", binding.holder, election_.lease.ToString());
  }
}

Elector::State Elector::Retire(Status cause) {
  term_end_ = TimePoint::min();
  return Retired{std::move(cause)};
}

Result<LeaseRecord> Elector::Read() {
  const Result<json> lease = client_.Get(kube::kLeases, election_.lease);
  if (lease.ok()) {
    return RecordOf(*lease);
  }
  return lease.error().code == Code::kNotFound ? Result<LeaseRecord>(LeaseRecord()) : lease.error();
}

Result<LeaseRecord> Elector::Claim(const LeaseRecord& record) {
  const bool exists = !record.meta.uid.empty();
  json spec = {{"holderIdentity", election_.identity},
               {"leaseDurationSeconds", election_.duration.count()},
               {"renewTime", LeaseTime()}};
  if (record.holder != election_.identity) {
    spec["acquireTime"] = spec["renewTime"];
    spec["leaseTransitions"] = exists ? std::min(record.transitions + 1, kMaxTransitions) : 0;
  }
  const json whole = {
      {"apiVersion", kube::kLeases.api_version},
      {"kind", kube::kLeases.kind},
      {"metadata", {{"name", election_.lease.name}, {"namespace", election_.lease.namespace_name}}},
      {"spec", spec}};
  // The others may count from any moment after this one.
  const TimePoint sent = now_();
  TANDEM_ASSIGN_OR_RETURN(const json lease, exists
                                                ? client_.Patch(kube::kLeases, record.meta, whole)
                                                : client_.Create(kube::kLeases, whole));
  term_end_ = sent + election_.term();
  return RecordOf(lease);
}

LeaseRecord Elector::RecordOf(const json& lease) {
  return {.meta = kube::MetaOf(lease),
          .holder = kube::TextAt(lease, {"spec", "holderIdentity"}),
          .duration = std::chrono::seconds(kube::NumberAt(lease, {"spec", "leaseDurationSeconds"})),
          .transitions = kube::NumberAt(lease, {"spec", "leaseTransitions"})};
}

}  // namespace tandem::runtime
