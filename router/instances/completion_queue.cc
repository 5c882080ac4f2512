#include "router/instances/completion_queue.h"

#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <vector>

namespace tandem::router {
namespace {

namespace asio = boost::asio;

// A timeout passes in this many slices, and one that overruns still counts as one. Time for which
// the router itself was paused or swamped is thus not held against its peers.
constexpr int kSlices = 10;

// Waking two threads for each token costs more than passing it on. So with many requests, and less
// than this time between their completions, we let that much gather in the socket.
constexpr auto kBatchTime = std::chrono::milliseconds(1);
constexpr int kRequestsWorthBatching = 64;
constexpr size_t kMaxBatchSize = 64;

}  // namespace

void CompletionQueue::Start() {
  thread_ = std::jthread([this] { Carry(); });
}

void CompletionQueue::Carry() {
  void* tag = nullptr;
  bool worked = false;
  for (TimePoint last_end; queue_.Next(&tag, &worked); last_end = Now()) {
    auto* completion = static_cast<Completion*>(tag);
    if (open_requests_ >= kRequestsWorthBatching && Now() - last_end < kBatchTime) {
      CarryBatch(completion, worked);
    } else {
      asio::post(loop_, [completion, worked] { completion->Finish(worked); });
    }
  }
}

void CompletionQueue::CarryBatch(Completion* first, bool worked) {
  std::vector<std::pair<Completion*, bool>> batch;
  batch.reserve(kMaxBatchSize);
  batch.emplace_back(first, worked);
  void* tag = nullptr;
  while (batch.size() < kMaxBatchSize &&
         queue_.AsyncNext(&tag, &worked, gpr_inf_past(GPR_CLOCK_MONOTONIC)) ==
             grpc::CompletionQueue::GOT_EVENT) {
    batch.emplace_back(static_cast<Completion*>(tag), worked);
  }
  const bool has_taken_all = batch.size() < kMaxBatchSize;
  asio::post(loop_, [batch = std::move(batch)] {
    for (const auto& [completion, outcome] : batch) {
      completion->Finish(outcome);
    }
  });
  if (has_taken_all) {
    std::this_thread::sleep_for(kBatchTime);
  }
}

void Completion::Finish(bool worked) {
  outcome_ = worked;
  wake_.cancel();
}

Task<bool> Completion::Await(grpc::ClientContext& call, Duration timeout) {
  int slices = 0;
  while (!outcome_) {
    boost::system::error_code woken;
    wake_.expires_at(slices < kSlices ? After(std::min(timeout, limit_) / kSlices)
                                      : TimePoint::max());
    co_await wake_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
    if (!outcome_ && !woken && ++slices == kSlices) {
      timed_out_ = true;
      call.TryCancel();
    }
  }
  co_return *std::exchange(outcome_, std::nullopt);
}

void Completion::LimitWaits(Duration limit) {
  limit_ = limit;
  wake_.cancel();
}

}  // namespace tandem::router
