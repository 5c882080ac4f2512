#include "router/instances/completion_queue.h"

#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace tandem::router {

namespace asio = boost::asio;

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

Task<bool> Completion::Await(grpc::ClientContext& call, TimePoint deadline) {
  boost::system::error_code ignored;
  wake_.expires_at(deadline);
  while (!outcome_) {
    co_await wake_.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
    if (!outcome_) {
      timed_out_ = true;
      call.TryCancel();
      wake_.expires_at(TimePoint::max());
    }
  }
  co_return *std::exchange(outcome_, std::nullopt);
}

}  // namespace tandem::router
