#include "agent/engine/native/commander.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/log.h"
#include "common/sleep.h"

namespace tandem::agent {
namespace {

constexpr size_t kMaxRecords = 4;
// For all of an instance's ranks together. A span takes about 25 bytes.
constexpr uint32_t kMaxSpans = 1 << 20;

Error NotServing() {
  return {Code::kUnavailable, "it is not serving"};
}

RankOutcome OutcomeOf(uint32_t rank, const Result<std::string>& result) {
  return {rank, result.ok(), result.ok() ? *result : result.error().message};
}

std::string Summarize(const v1::RankTrace& trace) {
  constexpr double kMicrosecondsInSecond = 1e6;
  constexpr double kBytesInMebibyte = 1 << 20;
  const uint64_t computing = trace.step_time() - std::min(trace.step_time(), trace.wait_time());
  const std::string dropped =
      trace.dropped_spans() == 0
          ? ""
          : fmt::format("; its last {} spans did not fit the trace", trace.dropped_spans());
  return fmt::format(
      "{} steps, computed for {:.3f} s, waited for {:.3f} s, moved {:.1f} MiB of KV{}",
      trace.steps(), computing / kMicrosecondsInSecond, trace.wait_time() / kMicrosecondsInSecond,
      trace.kv_bytes() / kBytesInMebibyte, dropped);
}

v1::RankRequest RecordRequest(uint32_t max_spans) {
  v1::RankRequest request;
  request.mutable_record()->set_max_spans(max_spans);
  return request;
}

}  // namespace

void Commander::Submit(const Command& command) {
  std::unique_lock lock(mutex_);
  CommandRecord record{.id = command.id};
  if (!command.verb.ok()) {
    record.refusal = command.verb.error().message;
  } else if (!std::ranges::all_of(records_, &CommandRecord::done)) {
    record.refusal = "it is busy with another command";
  }
  record.done = !record.refusal.empty();
  if (records_.size() == kMaxRecords) {
    records_.erase(std::ranges::find(records_, true, &CommandRecord::done));
  }
  records_.push_back(record);
  lock.unlock();
  if (!record.done) {
    thread_ = std::jthread([this, command](const std::stop_token& stop) { Run(command, stop); });
  }
}

std::string Commander::trace() const {
  const std::lock_guard lock(mutex_);
  return trace_;
}

std::vector<CommandRecord> Commander::records() const {
  const std::lock_guard lock(mutex_);
  return {records_.begin(), records_.end()};
}

void Commander::Run(const Command& command, const std::stop_token& stop) {
  Outcomes outcomes;
  switch (*command.verb) {
    case Command::Verb::kReload:
      outcomes = Reload();
      break;
    case Command::Verb::kProfile:
      outcomes = Profile(command, stop);
      break;
    case Command::Verb::kLogLevel:
      outcomes = SetLogLevel(command.level);
      break;
  }
  const std::lock_guard lock(mutex_);
  CommandRecord& record = *std::ranges::find(records_, false, &CommandRecord::done);
  record.ranks = std::move(outcomes);
  record.done = true;
}

// A group at a time, so that the others serve meanwhile. What keeps one from loading would
// likely keep the next too.
Commander::Outcomes Commander::Reload() {
  Outcomes outcomes;
  for (uint32_t number = 0; number < topology_.groups; ++number) {
    const std::shared_ptr<RankGroup> group = groups_.Find(number);
    if (!std::ranges::all_of(outcomes, &RankOutcome::ok)) {
      AddForAll(number, Error{Code::kAborted, "left as it is, after the failure above"}, outcomes);
      continue;
    }
    if (!group) {
      AddForAll(number, NotServing(), outcomes);
      continue;
    }
    v1::RankRequest check;
    check.mutable_unload_model()->set_only_check(true);
    const EachReply checks = group->Command(check);
    if (!std::ranges::all_of(checks, &Result<v1::RankReply>::ok)) {
      const Error spared = {Code::kAborted, "left as it is, since its group cannot reload"};
      for (uint32_t rank = topology_.Group(number).first; const auto& reply : checks) {
        outcomes.push_back(OutcomeOf(rank++, reply.ok() ? spared : reply.error()));
      }
      continue;
    }
    const TimePoint start = Now();
    if (const Status reloaded = group->reload().Ask(); reloaded.ok()) {
      AddForAll(number, fmt::format("reloaded in {:.2f} s", ToSeconds(Now() - start)), outcomes);
    } else {
      AddForAll(number, reloaded.error(), outcomes);
    }
  }
  return outcomes;
}

Commander::Outcomes Commander::Profile(const Command& command, const std::stop_token& stop) {
  std::vector<std::shared_ptr<RankGroup>> groups;
  for (uint32_t number = 0; number < topology_.groups; ++number) {
    if (const auto& group = groups.emplace_back(groups_.Find(number))) {
      // A rank that fails here fails below too.
      group->Command(RecordRequest(kMaxSpans / topology_.all().count));
    }
  }
  Sleep(command.length, stop);

  Outcomes outcomes;
  v1::Trace trace;
  trace.set_command(command.id);
  for (uint32_t number = 0; number < topology_.groups; ++number) {
    if (!groups[number]) {
      AddForAll(number, NotServing(), outcomes);
      continue;
    }
    uint32_t rank = topology_.Group(number).first;
    for (Result<v1::RankReply>& reply : groups[number]->Command(RecordRequest(0))) {
      if (!reply.ok()) {
        outcomes.push_back(OutcomeOf(rank++, reply.error()));
        continue;
      }
      v1::RankTrace& recorded = *trace.add_ranks();
      recorded.Swap(reply->mutable_record());
      recorded.set_rank(rank);
      recorded.set_group(number);
      outcomes.push_back(OutcomeOf(rank++, Summarize(recorded)));
    }
  }
  std::string bytes = trace.SerializeAsString();
  const std::lock_guard lock(mutex_);
  trace_ = std::move(bytes);
  return outcomes;
}

Commander::Outcomes Commander::SetLogLevel(log::Level level) {
  groups_.set_log_level(level);
  Outcomes outcomes;
  for (uint32_t number = 0; number < topology_.groups; ++number) {
    const std::shared_ptr<RankGroup> group = groups_.Find(number);
    if (!group) {
      AddForAll(number, fmt::format("logs at {} once it has loaded", log::NameOf(level)), outcomes);
      continue;
    }
    uint32_t rank = topology_.Group(number).first;
    for (const Result<v1::RankReply>& reply : group->SetLogLevel(level)) {
      const auto describe = [&] {
        return fmt::format("logs at {} (was {})", log::NameOf(level), reply->set_log_level());
      };
      outcomes.push_back(OutcomeOf(rank++, reply.ok() ? Result(describe()) : reply.error()));
    }
  }
  return outcomes;
}

void Commander::AddForAll(uint32_t group, const Result<std::string>& outcome,
                          Outcomes& outcomes) const {
  for (const uint32_t rank : topology_.Group(group).List()) {
    outcomes.push_back(OutcomeOf(rank, outcome));
  }
}

}  // namespace tandem::agent
