#pragma once

#include "agent/rpc/followers.h"
#include "agent/rpc/relays.h"
#include "common/rpc/settings.h"
#include "proto/pods.grpc.pb.h"

namespace tandem::agent {

// The Pods service of proto/pods.proto.
class PodService final : public v1::Pods::Service {
 public:
  // `followers` is null on a follower, and `relays` with an external engine. Both must outlive
  // this.
  PodService(Followers* followers, Relays* relays) : followers_(followers), relays_(relays) {}

  grpc::Status Follow(grpc::ServerContext* context, Followers::Stream* stream) override {
    if (followers_ == nullptr) {
      return rpc::ToGrpc(Error{Code::kFailedPrecondition, "the agent there is a follower"});
    }
    return rpc::ToGrpc(followers_->Serve(*context, *stream));
  }

  grpc::Status Relay(grpc::ServerContext* context, Relays::ServerStream* stream) override {
    if (relays_ == nullptr) {
      return rpc::ToGrpc(Error{Code::kFailedPrecondition, "the agent there relays nothing"});
    }
    return rpc::ToGrpc(relays_->Accept(*context, *stream));
  }

 private:
  Followers* followers_;
  Relays* relays_;
};

}  // namespace tandem::agent
