#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/worker/backend.h"
#include "common/process.h"
#include "common/unique_fd.h"
#include "proto/generation.pb.h"

namespace tandem::worker {

// Applies a model's chat template, in a helper process that runs Jinja2 as the model's authors did.
// llama.cpp's C interface only guesses a template's family, and would drop a default system prompt.
// The template comes with the model file, so it runs sandboxed and under a deadline.
//
// One lasting thread uses this: the helper dies with the thread that started it.
class ChatRenderer {
 public:
  // `command` speaks the protocol of `tandem-model render-chat`.
  ChatRenderer(std::vector<std::string> command, ChatTemplate chat_template, Duration timeout);

  // Starts the helper ahead of the first request. Render starts it too, and again if it has died.
  Status Start();

  Result<std::string> Render(const v1::Chat& chat);

 private:
  Status SendLine(std::string_view line, TimePoint deadline);
  Result<std::string> ReceiveLine(TimePoint deadline);

  std::vector<std::string> command_;
  ChatTemplate template_;
  Duration timeout_;
  std::optional<ChildProcess> helper_;
  UniqueFd socket_;
};

}  // namespace tandem::worker
