#pragma once

#include "agent/engine/mindie/fleet.h"
#include "agent/engine/mindie/mailboxes.h"

namespace tandem::agent::mindie {

// Places a request on a server of the instance whose roster this is, and relays its records.
Status ServeDecodeLeg(Fleet& fleet, Mailboxes& mailboxes, uint64_t roster_id, DecodeLeg& leg);

}  // namespace tandem::agent::mindie
