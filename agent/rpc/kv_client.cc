#include "agent/rpc/kv_client.h"

#include <grpcpp/channel.h>

#include "common/rpc/release.h"
#include "common/rpc/settings.h"
#include "proto/instance.grpc.pb.h"

namespace tandem::agent {
namespace {

// Peers that have gone say nothing, so the cache starts afresh when it has grown to this.
constexpr size_t kMaxChannels = 256;

}  // namespace

Status KvClient::Pull(grpc::ClientContext& context, const std::string& address,
                      const std::string& lease, const DecodeLeg::ChunkHandler& handle) {
  TANDEM_ASSIGN_OR_RETURN(const auto channel, ChannelTo(address));
  v1::Instance::Stub stub(channel);
  v1::PullKvRequest request;
  request.set_lease(lease);
  *request.mutable_release() = rpc::OwnRelease();
  const auto reader = stub.PullKv(&context, request);
  v1::KvChunk chunk;
  while (reader->Read(&chunk)) {
    if (Status handled = handle(chunk); !handled.ok()) {
      context.TryCancel();
      reader->Finish();
      return handled;
    }
  }
  const Status status = rpc::FromGrpc(reader->Finish());
  if (status.ok()) {
    return {};
  }
  // A failed channel refuses calls while it backs off, even after a new agent has the address.
  if (status.error().code == Code::kUnavailable) {
    const std::lock_guard lock(mutex_);
    channels_.erase(address);
  }
  return status.error().Within("cannot pull the KV from " + address);
}

Result<std::shared_ptr<grpc::Channel>> KvClient::ChannelTo(const std::string& address) {
  const std::lock_guard lock(mutex_);
  if (const auto known = channels_.find(address); known != channels_.end()) {
    return known->second;
  }
  TANDEM_ASSIGN_OR_RETURN(const HostPort peer, ParseHostPort(address));
  TANDEM_ASSIGN_OR_RETURN(auto channel, rpc::MakeChannel(peer));
  if (channels_.size() >= kMaxChannels) {
    channels_.clear();
  }
  channels_[address] = channel;
  return channel;
}

}  // namespace tandem::agent
