#include "agent/engine/native/ticket_origin.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "common/rpc/release.h"
#include "common/text.h"

namespace tandem::agent {
namespace {

constexpr size_t kMaxValueBytes = 200;

std::string NameDifferences(const v1::NativeTicket& ticket, const v1::AgentConfig& config) {
  std::vector<std::string> differences;
  for (const v1::RevisionTerm& ours : config.revision_terms()) {
    const auto theirs =
        std::ranges::find(ticket.revision_terms(), ours.field(), &v1::RevisionTerm::field);
    if (theirs != ticket.revision_terms().end() && theirs->value() != ours.value()) {
      differences.push_back(fmt::format(R"({} is "{}" there and "{}" here)", ours.field(),
                                        Abbreviate(theirs->value(), kMaxValueBytes),
                                        Abbreviate(ours.value(), kMaxValueBytes)));
    }
  }
  if (differences.empty()) {
    return "no setting that both name differs, which leaves the image";
  }
  return fmt::format("{}", fmt::join(differences, "; "));
}

}  // namespace

Status CheckOrigin(const v1::NativeTicket& ticket, const v1::AgentConfig& config) {
  TANDEM_RETURN_IF_ERROR(
      rpc::CheckReleases({"decode", rpc::OwnRelease()}, {"prefill", ticket.release()}));
  if (ticket.revision() == config.revision()) {
    return {};
  }
  return Error{Code::kFailedPrecondition,
               fmt::format("the KV is of revision {}, and this instance runs revision {}: {}",
                           ticket.revision(), config.revision(), NameDifferences(ticket, config))};
}

}  // namespace tandem::agent
