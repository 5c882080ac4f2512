#pragma once

// Both ends of our gRPC connections. Their keepalive settings must agree, so they stand together.

#include <memory>

#include "common/host_port.h"
#include "common/result.h"

namespace grpc {
class Channel;
class ServerBuilder;
class Status;
}  // namespace grpc

namespace tandem::rpc {

// The host must be an IP address. The channel connects when it is first used.
Result<std::shared_ptr<grpc::Channel>> MakeChannel(const HostPort& address);

// Such a channel should be used for the next try too, not replaced: gRPC 1.51 never closes a
// connection that comes up after its channel has gone, as when a frozen peer thaws.
bool IsStillConnecting(const std::shared_ptr<grpc::Channel>& channel);

void ConfigureServer(grpc::ServerBuilder& builder);

// Reads what a server's context gives as its peer, such as "ipv6:%5B::1%5D:4000".
Result<HostPort> ParsePeer(std::string peer);

grpc::Status ToGrpc(const Status& status);
Status FromGrpc(const grpc::Status& status);

}  // namespace tandem::rpc
