#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "agent/engine/engine.h"
#include "offline/options.h"
#include "offline/prompt_file.h"

namespace tandem::offline {

// As NativeLeader::ServeWhole.
using Serve = std::function<Status(const v1::PrefillRequest& request,
                                   agent::ReplyStream<v1::PrefillResult>& call)>;

struct Completion {
  // One line of JSON, without its end.
  std::string record;
  // What is wrong with the prompt's line. Empty if nothing is.
  std::string mistake;
};

// A bad line is a Completion too. An error is the engine's, and no line would fare better.
Result<Completion> Complete(const Line& line, const LineDefaults& defaults, const Serve& serve,
                            const std::stop_token& stop);

}  // namespace tandem::offline
