#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/health/health.h"
#include "common/clock.h"
#include "common/result.h"
#include "proto/instance.pb.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace tandem::agent {

class RankControl;

// A call from a router or a peer, for as long as it is being served.
class Call {
 public:
  virtual ~Call() = default;

  // Whether the caller has given up or gone.
  [[nodiscard]] virtual bool cancelled() const = 0;
};

inline Error CallerGone() {
  return {Code::kCancelled, "the caller has gone"};
}

template <typename Reply>
class ReplyStream : public Call {
 public:
  // kCancelled if the caller has gone.
  virtual Status Send(const Reply& reply) = 0;
};

class DecodeLeg : public ReplyStream<v1::DecodeEvent> {
 public:
  using ChunkHandler = std::function<Status(v1::KvChunk&)>;

  // The router's first message. Its expected length may be too low.
  [[nodiscard]] virtual const v1::DecodeRequest& opening() const = 0;

  // Ends when the router sends it, cancels, or stops answering pings.
  virtual Result<v1::Handoff> AwaitHandoff() = 0;

  // Streams a lease's KV from the prefill agent at `address`. Cancelling the leg cancels this.
  virtual Status PullKv(const std::string& address, const std::string& lease, Duration timeout,
                        const ChunkHandler& handle) = 0;
};

// What an instance takes.
struct Capacity {
  // The legs that it serves at once.
  uint32_t slots = 0;
  // Requests as the client wrote them, and no others.
  bool verbatim = false;
};

// What the agent needs from an inference engine. The Serve methods run on a thread for each call,
// and return when the call is over.
class Engine {
 public:
  virtual ~Engine() = default;

  // What other agents call, on the agent's port.
  virtual std::vector<grpc::Service*> services() = 0;

  [[nodiscard]] virtual Capacity capacity() const = 0;

  // Null unless this pod leads ranks that the agent drives itself.
  virtual RankControl* control() { return nullptr; }

  // Any thread may ask. It does not block.
  [[nodiscard]] virtual EngineHealth Probe() const = 0;

  // These four are for the thread that launched the engine. Start returns while the model loads,
  // and comes once the agent listens on `port`.
  virtual void Start(uint16_t port) = 0;
  // Looks after the ranks: several times a second, and at once when a child ends or the engine
  // asks.
  virtual void Supervise() = 0;
  // This pod has been asked to stop.
  virtual void Drain() = 0;
  // Fails the calls in progress and ends the ranks.
  virtual void Stop() = 0;

  virtual Status ServePrefill(const v1::PrefillRequest& request,
                              ReplyStream<v1::PrefillResult>& leg) = 0;
  virtual Status ServeDecode(DecodeLeg& leg) = 0;
  virtual Status ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer) = 0;
};

}  // namespace tandem::agent
