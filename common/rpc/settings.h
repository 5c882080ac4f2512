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

void ConfigureServer(grpc::ServerBuilder& builder);

grpc::Status ToGrpc(const Status& status);
Status FromGrpc(const grpc::Status& status);

}  // namespace tandem::rpc
