#include "agent/shm/endpoint.h"

#include "common/text.h"

namespace tandem::shm {

Status Endpoint::Send(const google::protobuf::MessageLite& message, TimePoint deadline) {
  message.SerializeToString(&sent_bytes_);
  return outgoing_.Write(sent_bytes_, deadline);
}

Status Endpoint::Await(google::protobuf::MessageLite& message) {
  TANDEM_RETURN_IF_ERROR(incoming_.Await(received_bytes_));
  return Parse(message);
}

template <typename Envelope>
Status Endpoint::AwaitEnvelope(Envelope& envelope) {
  TANDEM_RETURN_IF_ERROR(incoming_.Await(received_bytes_));
  ClearKeepingStep(envelope);
  // If the sizes differ, the message has no method or result, and the kept step must go.
  if (envelope.MergeFromString(received_bytes_) &&
      (!envelope.has_step() || envelope.ByteSizeLong() == received_bytes_.size())) {
    return {};
  }
  return Parse(envelope);
}

Status Endpoint::Await(v1::RankRequest& request) {
  return AwaitEnvelope(request);
}

Status Endpoint::Await(v1::RankReply& reply) {
  return AwaitEnvelope(reply);
}

Status Endpoint::Parse(google::protobuf::MessageLite& message) const {
  if (!message.ParseFromString(received_bytes_)) {
    return Error{Code::kDataLoss, "the peer sent a malformed " + message.GetTypeName()};
  }
  return {};
}

std::optional<Channel> ChannelOf(const v1::RankRequest& request) {
  switch (request.method_case()) {
    case v1::RankRequest::kStep:
      return Channel::kExecute;
    case v1::RankRequest::kLoadModel:
    case v1::RankRequest::kLinkPeers:
    case v1::RankRequest::kTokenize:
    case v1::RankRequest::kUnloadModel:
    case v1::RankRequest::kLoadAdapter:
    case v1::RankRequest::kSetLogLevel:
    case v1::RankRequest::kRecord:
      return Channel::kControl;
    case v1::RankRequest::kReadKv:
    case v1::RankRequest::kWriteKv:
      return Channel::kKv;
    case v1::RankRequest::kInterrupt:
      return Channel::kRecovery;
    case v1::RankRequest::METHOD_NOT_SET:
      break;
  }
  return std::nullopt;
}

v1::Failure ToFailure(const Error& error) {
  v1::Failure failure;
  failure.set_code(static_cast<int>(error.code));
  // The message may quote a corrupt file, and protobuf refuses a string that is not UTF-8.
  failure.set_message(ToValidUtf8(error.message));
  return failure;
}

Error FromFailure(const v1::Failure& failure) {
  return {CodeFromNumber(failure.code()), failure.message()};
}

}  // namespace tandem::shm
