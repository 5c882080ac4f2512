#pragma once

#include <functional>
#include <mutex>

#include "agent/shm/endpoint.h"
#include "agent/shm/segment.h"
#include "proto/rank.pb.h"

namespace tandem::worker {

// The rank's end of its channels to the agent.
class Channels {
 public:
  // Fills in the reply's result, or gives the failure to send in its place.
  using Handler = std::function<Status(const v1::RankRequest&, v1::RankReply&)>;

  // The segment must outlive this.
  explicit Channels(const shm::Segment& segment);

  // Answers one channel's requests until it fails, and then closes the others, which ends their
  // threads. A channel that the agent has closed is no error.
  Status Serve(shm::Channel channel, const Handler& handle);

  // Any thread may call it.
  void Report(const v1::Fault& fault);

 private:
  const shm::Segment& segment_;
  std::mutex errors_mutex_;
  shm::Endpoint errors_;
};

}  // namespace tandem::worker
