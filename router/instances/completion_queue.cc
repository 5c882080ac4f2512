#include "router/instances/completion_queue.h"

#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace tandem::router {
namespace {

namespace asio = boost::asio;

// A timeout passes in this many slices, and one that overruns still counts as one. Time for which
// the router itself was paused or swamped is thus not held against its peers.
constexpr int kSlices = 10;

}  // namespace

void CompletionQueue::Start() {
  thread_ = std::jthread([this] {
    void* tag = nullptr;
    bool worked = false;
    while (queue_.Next(&tag, &worked)) {
      asio::post(loop_, [completion = static_cast<Completion*>(tag), worked] {
        completion->outcome_ = worked;
        completion->wake_.cancel();
      });
    }
  });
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
