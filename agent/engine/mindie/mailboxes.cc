#include "agent/engine/mindie/mailboxes.h"

#include <algorithm>

#include "agent/engine/call_wait.h"

namespace tandem::agent::mindie {
namespace {

size_t BytesOf(const Record& record) {
  return sizeof record + record.request_id.size() + record.value.size();
}

}  // namespace

Mailboxes::Mailboxes(size_t servers, uint32_t max_requests_of_server)
    : max_requests_of_server_(max_requests_of_server), servers_(servers) {}

void Mailboxes::Connect(size_t server) {
  const std::lock_guard lock(mutex_);
  servers_[server].connected = true;
}

void Mailboxes::Disconnect(size_t server, const Error& reason) {
  const std::lock_guard lock(mutex_);
  servers_[server].connected = false;
  for (auto& [id, box] : boxes_) {
    if (box.server == server && !box.failure) {
      box.failure = reason;
      box.changed.notify_one();
    }
  }
}

bool Mailboxes::all_connected() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::all_of(servers_, &ServerLoad::connected);
}

Result<size_t> Mailboxes::Open(const std::string& request_id) {
  const std::lock_guard lock(mutex_);
  std::optional<size_t> best;
  for (size_t step = 0; step < servers_.size(); ++step) {
    const size_t server = (next_server_ + step) % servers_.size();
    const ServerLoad& load = servers_[server];
    if (load.connected && (!best || load.requests < servers_[*best].requests)) {
      best = server;
    }
  }
  if (!best) {
    return Error{Code::kUnavailable, "no decode server's results come in"};
  }
  if (servers_[*best].requests >= max_requests_of_server_) {
    return Error{Code::kResourceExhausted,
                 fmt::format("each decode server has {} requests", max_requests_of_server_)};
  }
  next_server_ = *best + 1;
  ++servers_[*best].requests;
  boxes_[request_id].server = *best;
  return *best;
}

void Mailboxes::Close(const std::string& request_id) {
  const std::lock_guard lock(mutex_);
  const Box& box = boxes_.at(request_id);
  --servers_[box.server].requests;
  held_bytes_ -= box.bytes;
  boxes_.erase(request_id);
}

void Mailboxes::Deliver(Record record) {
  const std::lock_guard lock(mutex_);
  const auto found = boxes_.find(record.request_id);
  if (found == boxes_.end() || found->second.failure) {
    return;
  }
  Box& box = found->second;
  box.bytes += BytesOf(record);
  held_bytes_ += BytesOf(record);
  box.records.push_back(std::move(record));
  box.changed.notify_one();
  if (held_bytes_ > kMaxHeldBytes) {
    DropFullest();
  }
}

void Mailboxes::DropFullest() {
  const auto bytes_of = [](const auto& entry) { return entry.second.bytes; };
  Box& box = std::ranges::max_element(boxes_, {}, bytes_of)->second;
  box.failure = {Code::kResourceExhausted,
                 fmt::format("the client has fallen {} bytes behind its answer", box.bytes)};
  box.records.clear();
  held_bytes_ -= std::exchange(box.bytes, 0);
  box.changed.notify_one();
}

Result<Record> Mailboxes::Take(const std::string& request_id, const Call& call, Duration timeout) {
  std::unique_lock lock(mutex_);
  Box& box = boxes_.at(request_id);
  TANDEM_RETURN_IF_ERROR(WaitOnBehalfOf(call, "the decode server", timeout, box.changed, lock,
                                        [&box] { return !box.records.empty() || box.failure; }));
  if (box.records.empty()) {
    return box.failure.value();
  }
  Record record = std::move(box.records.front());
  box.records.pop_front();
  box.bytes -= BytesOf(record);
  held_bytes_ -= BytesOf(record);
  return record;
}

}  // namespace tandem::agent::mindie
