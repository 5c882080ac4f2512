#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "agent/executor/topology.h"
#include "common/result.h"
#include "proto/rank.pb.h"

namespace tandem::agent {

struct RankFailure {
  uint32_t rank = 0;
  Error error;
};

// One error that keeps every failure and names its ranks, with the first one's code. `failures` is
// in the order of the ranks, and not empty. If all of the `asked` ranks refuse a request in the
// same words, the request is at fault and no rank is named.
Error FoldFailures(std::span<const RankFailure> failures, uint32_t asked);

// One result from a group's replies to a step: the root's tokens, every rank's failures, and the
// size of each sequence's whole KV. It is made in the root's reply.
v1::StepResult& FoldStep(RankRange group, std::span<v1::RankReply> replies);

}  // namespace tandem::agent
