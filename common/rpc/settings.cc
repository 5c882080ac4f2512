#include "common/rpc/settings.h"

#include <absl/synchronization/mutex.h>
#include <fmt/core.h>
#include <grpcpp/grpcpp.h>

#include "common/ip_address.h"
#include "common/rpc/credentials.h"
#include "common/text.h"

namespace tandem::rpc {
namespace {

// A peer that has vanished is noticed within the sum of these two.
constexpr int kPingIntervalMs = 5000;
constexpr int kPingTimeoutMs = 10000;
// gRPC would back off to two minutes, long after a restarted agent is ready.
constexpr int kFirstReconnectDelayMs = 100;
constexpr int kMaxReconnectDelayMs = 250;
// Its 20 s would hold a request that could go elsewhere. This leaves room for two lost SYNs.
constexpr int kConnectTimeoutMs = 4000;
// Room for the largest request body that the router takes.
constexpr int kMaxMessageBytes = 16 << 20;
// A status travels in metadata, which is limited to 8 KiB after percent-encoding.
constexpr size_t kMaxStatusBytes = 2000;

// Debian builds Abseil with its debugging checks. This one updates a graph, under one lock for the
// whole process, whenever gRPC takes a mutex.
void TurnOffDeadlockDetection() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace

Result<std::shared_ptr<grpc::Channel>> MakeChannel(const HostPort& address) {
  const std::optional<IpAddress> ip = ParseIpAddress(address.host);
  if (!ip) {
    return Error{Code::kInvalidArgument, fmt::format("\"{}\" is not an IP address", address.host)};
  }
  TurnOffDeadlockDetection();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstReconnectDelayMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kMaxReconnectDelayMs);
  // Despite its name, this limits one attempt.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  // A pod's proxy variables are for the model hub, not for its peers.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A new channel must not inherit an old one's backoff.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel((ip->is_v4 ? "ipv4:" : "ipv6:") + address.ToString(),
                                   ChannelCredentials(), arguments);
}

bool IsStillConnecting(const std::shared_ptr<grpc::Channel>& channel) {
  if (!channel) {
    return false;
  }
  const grpc_connectivity_state state = channel->GetState(/*try_to_connect=*/false);
  return state == GRPC_CHANNEL_CONNECTING || state == GRPC_CHANNEL_TRANSIENT_FAILURE;
}

void ConfigureServer(grpc::ServerBuilder& builder) {
  TurnOffDeadlockDetection();
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Clients also ping to size their windows, at any rate, so no ping counts against them.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // Otherwise two agents could share a port unnoticed.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
}

Result<HostPort> ParsePeer(std::string peer) {
  for (const auto& [escape, bracket] : {std::pair("%5B", "["), std::pair("%5D", "]")}) {
    if (const size_t start = peer.find(escape); start != std::string::npos) {
      peer.replace(start, std::string_view(escape).size(), bracket);
    }
  }
  return ParseHostPort(peer.substr(peer.find(':') + 1));
}

grpc::Status ToGrpc(const Status& status) {
  if (status.ok()) {
    return grpc::Status::OK;
  }
  return {static_cast<grpc::StatusCode>(status.error().code),
          Abbreviate(status.error().message, kMaxStatusBytes)};
}

Status FromGrpc(const grpc::Status& status) {
  if (status.ok()) {
    return {};
  }
  return Error{CodeFromNumber(status.error_code()), status.error_message()};
}

}  // namespace tandem::rpc
