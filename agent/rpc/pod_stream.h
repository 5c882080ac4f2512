#pragma once

#include <cstddef>
#include <utility>

#include "agent/executor/outbox.h"
#include "common/hash.h"
#include "common/result.h"
#include "proto/config.pb.h"

// What both ends of a Follow call need.
namespace tandem::agent {

// The message has no maps, so equal configurations have equal bytes.
inline std::string HashOf(const v1::AgentConfig& config) {
  return Sha256Hex(config.SerializeAsString());
}

// Writes to a gRPC stream for any thread, without blocking it. The call must have ended before this
// is destroyed.
template <typename Message>
class StreamWriter {
 public:
  // A write fails only when the call has ended, which its reader learns too.
  template <typename Stream>
  explicit StreamWriter(Stream& stream)
      : outbox_(kMaxQueuedBytes, [&stream](const Message& message) { stream.Write(message); }) {}

  Status Post(Message message) {
    const size_t bytes = message.ByteSizeLong();
    if (!outbox_.Post(std::move(message), bytes)) {
      return Error{Code::kResourceExhausted, "too many messages wait for the other pod"};
    }
    return {};
  }

 private:
  // Each of a pod's groups has at most a prompt, a KV chunk and a few steps on their way.
  static constexpr size_t kMaxQueuedBytes = 256 << 20;

  Outbox<Message> outbox_;
};

}  // namespace tandem::agent
