#pragma once

#include <memory>
#include <string>

#include "common/result.h"
#include "common/tls/secret_watch.h"

namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

// How this process's gRPC connections are protected. It holds for all of them or for none, so no
// call site can forget it.
namespace tandem::rpc {

// From now on both ends of each connection must show a certificate like that in `folder`, whose
// renewals are followed for as long as the result lives. With no folder it does nothing, and gives
// null. Call it before any channel or server is made.
Result<std::unique_ptr<tls::SecretWatch>> DemandCertificates(const std::string& folder,
                                                             prometheus::Registry& registry);

[[nodiscard]] bool DemandsCertificates();

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentials();
std::shared_ptr<grpc::ServerCredentials> ServerCredentials();

}  // namespace tandem::rpc
