#include "agent/worker/helper.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <nlohmann/json.hpp>

#include "common/files.h"

namespace tandem::worker {
namespace {

using nlohmann::json;

// Room for the largest request with every character escaped.
constexpr size_t kMaxReplyBytes = 64 << 20;

Error TimedOut() {
  return {Code::kDeadlineExceeded, "took too long"};
}

Error HungUp() {
  return {Code::kUnavailable, "closed its end"};
}

}  // namespace

Helper::Helper(std::string name, std::vector<std::string> command)
    : name_(std::move(name)), command_(std::move(command)) {}

Status Helper::Start() {
  if (child_ && !child_->Poll()) {
    return {};
  }
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("socketpair");
  }
  socket_ = UniqueFd(ends[0]);
  const UniqueFd child_end(ends[1]);
  auto child = ChildProcess::Spawn(
      {.command = command_,
       .descriptors = {{STDIN_FILENO, child_end.get()}, {STDOUT_FILENO, child_end.get()}}});
  if (!child.ok()) {
    return Error{Code::kInternal, child.error().message}.Within(name_);
  }
  child_ = std::move(*child);
  return {};
}

Result<json> Helper::Call(const json& request, const char* field, TimePoint deadline) {
  TANDEM_RETURN_IF_ERROR(Start());
  const std::string text = request.dump(-1, ' ', false, json::error_handler_t::replace);
  const Status sent = SendLine(text + "\n", deadline);
  const Result<std::string> line = sent.ok() ? ReceiveLine(deadline) : sent.error();
  if (!line.ok()) {
    return Abandon(line.error(), deadline);
  }
  json reply = json::parse(*line, nullptr, /*allow_exceptions=*/false);
  if (reply.contains(field)) {
    return std::move(reply[field]);
  }
  if (reply.contains("error") && reply["error"].is_string()) {
    return Error{Code::kInvalidArgument, reply["error"].get<std::string>()};
  }
  return Abandon({Code::kDataLoss, "sent a malformed reply"}, deadline);
}

Error Helper::Abandon(const Error& cause, TimePoint deadline) {
  const auto exit = cause.code == Code::kUnavailable ? child_->WaitUntil(deadline) : std::nullopt;
  child_.reset();
  const std::string what = exit ? exit->Describe() : cause.message;
  if (cause.code == Code::kDeadlineExceeded || (exit && exit->signal == SIGSEGV)) {
    return {Code::kInvalidArgument, fmt::format("{} {} on this prompt", name_, what)};
  }
  return {Code::kInternal, fmt::format("{} {}", name_, what)};
}

Status Helper::SendLine(std::string_view line, TimePoint deadline) {
  while (!line.empty()) {
    if (!WaitForFd(socket_.get(), POLLOUT, deadline)) {
      return TimedOut();
    }
    const ssize_t count =
        send(socket_.get(), line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) {
      return HungUp();
    }
    line.remove_prefix(count);
  }
  return {};
}

Result<std::string> Helper::ReceiveLine(TimePoint deadline) {
  std::string line;
  std::array<char, 16384> buffer{};
  while (!line.ends_with('\n')) {
    if (!WaitForFd(socket_.get(), POLLIN, deadline)) {
      return TimedOut();
    }
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count <= 0) {
      return HungUp();
    }
    line.append(buffer.data(), count);
    if (line.size() > kMaxReplyBytes) {
      return Error{Code::kOutOfRange, "sent too long a reply"};
    }
  }
  return line;
}

}  // namespace tandem::worker
