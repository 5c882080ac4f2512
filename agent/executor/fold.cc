#include "agent/executor/fold.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "agent/shm/endpoint.h"

namespace tandem::agent {
namespace {

struct Complaint {
  std::string_view message;
  std::vector<uint32_t> ranks;
};

std::vector<Complaint> GroupByMessage(std::span<const RankFailure> failures) {
  std::vector<Complaint> complaints;
  for (const RankFailure& failure : failures) {
    const auto same = std::ranges::find(complaints, failure.error.message, &Complaint::message);
    Complaint& complaint = same != complaints.end() ? *same : complaints.emplace_back();
    complaint.message = failure.error.message;
    complaint.ranks.push_back(failure.rank);
  }
  return complaints;
}

v1::SequenceResult& EntryFor(uint64_t sequence, v1::StepResult& result) {
  auto& entries = *result.mutable_sequences();
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const auto& entry) { return entry.sequence() == sequence; });
  v1::SequenceResult& entry = found != entries.end() ? *found : *entries.Add();
  entry.set_sequence(sequence);
  return entry;
}

}  // namespace

Error FoldFailures(std::span<const RankFailure> failures, uint32_t asked) {
  const Error& first = failures.front().error;
  const std::vector<Complaint> complaints = GroupByMessage(failures);
  const bool is_refusal = first.code == Code::kInvalidArgument || first.code == Code::kOutOfRange;
  if (is_refusal && complaints.front().ranks.size() == asked) {
    return first;
  }
  Error folded{first.code, ""};
  for (const Complaint& complaint : complaints) {
    folded.message += fmt::format("{}{}: {}", folded.message.empty() ? "" : "; ",
                                  NameRanks(complaint.ranks), complaint.message);
  }
  return folded;
}

v1::StepResult& FoldStep(RankRange group, std::span<v1::RankReply> replies) {
  std::map<uint64_t, std::vector<RankFailure>> failures;
  std::map<uint64_t, uint64_t> kv_bytes;
  for (uint32_t place = 0; place < replies.size(); ++place) {
    for (const v1::SequenceResult& entry : replies[place].step().sequences()) {
      if (entry.has_failure()) {
        failures[entry.sequence()].push_back(
            {group.first + place, shm::FromFailure(entry.failure())});
      } else if (entry.kv_bytes() > 0) {
        kv_bytes[entry.sequence()] += entry.kv_bytes();
      }
    }
  }
  v1::StepResult& result = *replies.front().mutable_step();
  for (const auto& [sequence, bytes] : kv_bytes) {
    EntryFor(sequence, result).set_kv_bytes(bytes);
  }
  for (const auto& [sequence, by_rank] : failures) {
    v1::SequenceResult& entry = EntryFor(sequence, result);
    entry.clear_token();
    *entry.mutable_failure() = shm::ToFailure(FoldFailures(by_rank, group.count));
  }
  return result;
}

}  // namespace tandem::agent
