#pragma once

#include <fmt/core.h>
#include <grpcpp/channel.h>
#include <grpcpp/support/async_stream.h>

#include <memory>

#include "common/rpc/settings.h"
#include "proto/instance.grpc.pb.h"
#include "router/instances/completion_queue.h"
#include "router/instances/table.h"

namespace tandem::router {

// One streaming call to an agent, for a coroutine on the event loop. Destroying it cancels the
// call, which frees what the agent holds for it. After an error the call is over.
template <typename Stream>
class StreamCall {
 public:
  // `prepare` is one of the stub's PrepareAsync methods, and `request` is what that takes, if any.
  template <typename Prepare, typename... Request>
  StreamCall(CompletionQueue& queue, const Instance& instance, Prepare prepare,
             const Request&... request)
      : stub_(instance.channel),
        completion_(queue),
        stream_((stub_.*prepare)(&context_, request..., queue.get())) {}

  ~StreamCall() { Cancel(); }

  // Makes the operation in progress, or else the next, fail.
  void Cancel() { context_.TryCancel(); }

  // Before Start: it then outwaits failures to connect.
  void WaitForConnection() { context_.set_wait_for_ready(true); }

  // Caps the timeout of the operation in progress, and of all later ones.
  void LimitWaits(Duration limit) { completion_.LimitWaits(limit); }

  Task<Status> Start(Duration timeout) {
    stream_->StartCall(&completion_);
    return Conclude(timeout);
  }

  template <typename Message>
  Task<Status> Write(const Message& message, Duration timeout) {
    stream_->Write(message, &completion_);
    return Conclude(timeout);
  }

  // The end of the stream is an error too: our callers always know when no more is to come.
  template <typename Message>
  Task<Status> Read(Message& message, Duration timeout) {
    stream_->Read(&message, &completion_);
    return Conclude(timeout);
  }

 private:
  Task<Status> Conclude(Duration timeout) {
    const bool worked = co_await completion_.Await(context_, timeout);
    if (worked && !completion_.timed_out()) {
      co_return Status();
    }
    grpc::Status status;
    stream_->Finish(&status, &completion_);
    co_await completion_.Await(context_, timeout);
    if (completion_.timed_out()) {
      co_return Error{Code::kDeadlineExceeded,
                      fmt::format("no answer for {:g} s", ToSeconds(timeout))};
    }
    if (status.ok()) {
      co_return Error{Code::kUnavailable, "the stream ended early"};
    }
    // No agent says this. It is gRPC's word for some broken connections.
    if (status.error_code() == grpc::StatusCode::UNKNOWN) {
      co_return Error{Code::kUnavailable, status.error_message()};
    }
    co_return rpc::FromGrpc(status);
  }

  v1::Instance::Stub stub_;
  grpc::ClientContext context_;
  Completion completion_;
  // Last: its memory belongs to the context.
  std::unique_ptr<Stream> stream_;
};

using WatchCall = StreamCall<grpc::ClientAsyncReader<v1::InstanceState>>;
using PrefillCall = StreamCall<grpc::ClientAsyncReader<v1::PrefillResult>>;
using DecodeCall = StreamCall<grpc::ClientAsyncReaderWriter<v1::DecodeRequest, v1::DecodeEvent>>;

}  // namespace tandem::router
