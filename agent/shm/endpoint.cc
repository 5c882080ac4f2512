#include "agent/shm/endpoint.h"

#include "common/text.h"

namespace tandem::shm {

Status Endpoint::Send(const google::protobuf::MessageLite& message, TimePoint deadline) {
  message.SerializeToString(&sent_bytes_);
  return outgoing_.Write(sent_bytes_, deadline);
}

Status Endpoint::Receive(google::protobuf::MessageLite& message, TimePoint deadline) {
  TANDEM_RETURN_IF_ERROR(incoming_.Read(received_bytes_, deadline));
  if (!message.ParseFromString(received_bytes_)) {
    return Error{Code::kDataLoss, "the peer sent a malformed " + message.GetTypeName()};
  }
  return {};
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
