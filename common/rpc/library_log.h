#pragma once

namespace tandem::rpc {

// Sends gRPC's own errors to our log, each kind at most once a minute. A peer with the wrong
// certificate would otherwise cause four lines a second.
void RelayLibraryLog();

}  // namespace tandem::rpc
