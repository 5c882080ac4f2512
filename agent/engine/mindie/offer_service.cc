#include "agent/engine/mindie/offer_service.h"

#include "agent/engine/engine.h"
#include "common/rpc/settings.h"

namespace tandem::agent::mindie {
namespace {

// gRPC's synchronous server announces no cancellation, and an agent's exit waits for this.
constexpr auto kCancelCheckInterval = std::chrono::seconds(1);

}  // namespace

void OfferService::Publish(const v1::Offer& offer) {
  const std::lock_guard lock(mutex_);
  offer_ = offer;
  changed_.notify_all();
}

grpc::Status OfferService::WatchOffer(grpc::ServerContext* context, const v1::OfferRequest* request,
                                      grpc::ServerWriter<v1::Offer>* writer) {
  if (const Status admitted = Admit(*request); !admitted.ok()) {
    return rpc::ToGrpc(admitted);
  }
  std::optional<uint64_t> told;
  while (!context->IsCancelled()) {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, kCancelCheckInterval,
                          [&] { return offer_.roster().id() != told; })) {
      const v1::Offer offer = offer_;
      lock.unlock();
      told = offer.roster().id();
      writer->Write(offer);
    }
  }
  return rpc::ToGrpc(CallerGone());
}

Status OfferService::Admit(const v1::OfferRequest& request) {
  const v1::Caller& caller = request.caller();
  if (caller.deployment() != config_.deployment() || caller.revision() != config_.revision() ||
      request.role() == config_.role()) {
    return Error{Code::kFailedPrecondition, instance_ + " is no peer of the caller's"};
  }
  return gate_.Admit(instance_, {"its peer", caller.release()});
}

}  // namespace tandem::agent::mindie
