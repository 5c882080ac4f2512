#pragma once

#include "common/clock.h"
#include "common/result.h"
#include "proto/rank.pb.h"

namespace tandem::agent {

// Runs requests on an instance's rank. An error here means that the rank itself is lost; one that
// concerns only the request comes back inside the reply.
class Executor {
 public:
  virtual ~Executor() = default;

  // Any thread may call these. The timeout starts when it is the caller's turn.
  virtual Result<v1::ControlReply> Control(const v1::ControlRequest& request, Duration timeout) = 0;
  virtual Result<v1::KvReply> Kv(const v1::KvRequest& request, Duration timeout) = 0;

  // Results come back in the order of the steps. One thread may submit while another collects.
  virtual Status Submit(const v1::Step& step, Duration timeout) = 0;
  virtual Status Collect(v1::StepResult& result, Duration timeout) = 0;
};

}  // namespace tandem::agent
