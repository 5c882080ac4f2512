#pragma once

#include "agent/engine/native/native_engine.h"
#include "agent/executor/placement.h"

namespace tandem::agent {

// The engine of pod 0, which drives all the instance's ranks.
class NativeLeader : public Engine {
 public:
  // A whole request on this instance's ranks, which must be of the prefill role to tokenize it.
  virtual Status ServeWhole(const v1::PrefillRequest& request,
                            ReplyStream<v1::PrefillResult>& call) = 0;

  // Makes Stop tell the followers that the instance has failed.
  virtual void Abandon(const std::string& reason) = 0;
};

std::unique_ptr<NativeLeader> MakeLeader(const EngineOptions& options,
                                         std::vector<Placement> placements);

}  // namespace tandem::agent
