#include "agent/worker/chat_renderer.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <nlohmann/json.hpp>

#include "common/files.h"

namespace tandem::worker {
namespace {

using nlohmann::json;

// Room for the largest request with every character escaped.
constexpr size_t kMaxReplyBytes = 64 << 20;

Error TimedOut() {
  return {Code::kDeadlineExceeded, "it did not finish in time"};
}

std::string FormatRequest(const ChatTemplate& chat_template, const v1::Chat& chat) {
  json messages = json::array();
  for (const v1::ChatMessage& message : chat.messages()) {
    messages.push_back({{"role", message.role()}, {"content", message.content()}});
    if (!message.name().empty()) {
      messages.back()["name"] = message.name();
    }
  }
  const json request = {{"template", chat_template.source},
                        {"bos_token", chat_template.bos_token},
                        {"eos_token", chat_template.eos_token},
                        {"messages", std::move(messages)}};
  return request.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

Result<std::string> ParseReply(const std::string& line) {
  const json reply = json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (reply.contains("prompt") && reply["prompt"].is_string()) {
    return reply["prompt"].get<std::string>();
  }
  if (reply.contains("error") && reply["error"].is_string()) {
    return Error{Code::kInvalidArgument, reply["error"].get<std::string>()};
  }
  return Error{Code::kInternal, "the chat template's renderer sent a malformed reply"};
}

}  // namespace

ChatRenderer::ChatRenderer(std::vector<std::string> command, ChatTemplate chat_template,
                           Duration timeout)
    : command_(std::move(command)), template_(std::move(chat_template)), timeout_(timeout) {}

Status ChatRenderer::Start() {
  if (template_.source.empty() || (helper_ && !helper_->Poll())) {
    return {};
  }
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("socketpair");
  }
  socket_ = UniqueFd(ends[0]);
  const UniqueFd helper_end(ends[1]);
  auto helper = ChildProcess::Spawn(
      {.command = command_,
       .descriptors = {{STDIN_FILENO, helper_end.get()}, {STDOUT_FILENO, helper_end.get()}}});
  if (!helper.ok()) {
    return Error{Code::kInternal, "cannot apply chat templates: " + helper.error().message};
  }
  helper_ = std::move(*helper);
  return {};
}

Result<std::string> ChatRenderer::Render(const v1::Chat& chat) {
  if (template_.source.empty()) {
    return Error{Code::kInvalidArgument,
                 "the model has no chat template; use /v1/completions with it"};
  }
  TANDEM_RETURN_IF_ERROR(Start());
  const TimePoint deadline = After(timeout_);
  const Status sent = SendLine(FormatRequest(template_, chat), deadline);
  const Result<std::string> line = sent.ok() ? ReceiveLine(deadline) : sent.error();
  if (!line.ok()) {
    // Its late reply would be taken for the next request's.
    helper_.reset();
    return Error{Code::kInternal, "the chat template's renderer failed: " + line.error().message};
  }
  return ParseReply(*line);
}

Status ChatRenderer::SendLine(std::string_view line, TimePoint deadline) {
  while (!line.empty()) {
    if (!WaitForFd(socket_.get(), POLLOUT, deadline)) {
      return TimedOut();
    }
    const ssize_t count =
        send(socket_.get(), line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) {
      return ErrnoError("send");
    }
    line.remove_prefix(count);
  }
  return {};
}

Result<std::string> ChatRenderer::ReceiveLine(TimePoint deadline) {
  std::string line;
  std::array<char, 16384> buffer{};
  while (!line.ends_with('\n')) {
    if (!WaitForFd(socket_.get(), POLLIN, deadline)) {
      return TimedOut();
    }
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count <= 0) {
      return Error{Code::kInternal, "it exited"};
    }
    line.append(buffer.data(), count);
    if (line.size() > kMaxReplyBytes) {
      return Error{Code::kInternal, "its reply is too long"};
    }
  }
  return line;
}

}  // namespace tandem::worker
