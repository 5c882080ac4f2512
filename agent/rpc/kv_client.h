#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "agent/engine/engine.h"

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace tandem::agent {

// Pulls KV from prefill agents, keeping a connection to each. Any thread may use it.
class KvClient {
 public:
  // An error from `handle` ends the transfer and is returned.
  Status Pull(grpc::ClientContext& context, const std::string& address, const std::string& lease,
              const DecodeLeg::ChunkHandler& handle);

 private:
  Result<std::shared_ptr<grpc::Channel>> ChannelTo(const std::string& address);

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<grpc::Channel>> channels_;
};

}  // namespace tandem::agent
