#pragma once

#include <condition_variable>
#include <mutex>

#include "agent/rpc/release_gate.h"
#include "proto/peers.grpc.pb.h"

namespace tandem::agent::mindie {

// The Peers service of proto/peers.proto. Any thread may use it.
class OfferService final : public v1::Peers::Service {
 public:
  // The configuration must outlive this.
  OfferService(const v1::AgentConfig& config, std::string instance)
      : config_(config), instance_(std::move(instance)) {}

  void Publish(const v1::Offer& offer);

  grpc::Status WatchOffer(grpc::ServerContext* context, const v1::OfferRequest* request,
                          grpc::ServerWriter<v1::Offer>* writer) override;

 private:
  Status Admit(const v1::OfferRequest& request);

  const v1::AgentConfig& config_;
  const std::string instance_;
  ReleaseGate gate_;

  std::mutex mutex_;
  std::condition_variable changed_;
  v1::Offer offer_;
};

}  // namespace tandem::agent::mindie
