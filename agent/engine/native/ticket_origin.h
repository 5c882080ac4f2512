#pragma once

#include "common/result.h"
#include "proto/config.pb.h"
#include "proto/instance.pb.h"

namespace tandem::agent {

// Whether this instance may take KV from the prefill that wrote `ticket`. If not, the error names
// the two releases, or each field in which the two revisions differ.
Status CheckOrigin(const v1::NativeTicket& ticket, const v1::AgentConfig& config);

}  // namespace tandem::agent
