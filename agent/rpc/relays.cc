#include "agent/rpc/relays.h"

#include <fmt/core.h>
#include <grpcpp/channel.h>

#include <array>

#include "agent/engine/engine.h"
#include "common/rpc/settings.h"

namespace tandem::agent {
namespace {

// gRPC moves messages of up to 1 MiB several times faster than one large one.
constexpr size_t kFrameBytes = 512 * 1024;
// The leader sends a group's pods their orders at the same moment.
constexpr auto kOrderTimeout = std::chrono::seconds(30);
constexpr auto kCancelCheckInterval = std::chrono::milliseconds(100);
// A backstop. A rank that hangs is stopped long before, which closes its links.
constexpr auto kWriteTimeout = std::chrono::hours(1);

template <typename Stream>
bool SendInParts(std::string_view message, Stream& stream) {
  v1::RelayFrame frame;
  for (; message.size() > kFrameBytes; message.remove_prefix(kFrameBytes)) {
    frame.set_part(message.data(), kFrameBytes);
    if (!stream.Write(frame)) {
      return false;
    }
  }
  frame.set_last_part(message.data(), message.size());
  return stream.Write(frame);
}

// What the rank wrote before it closed the link still arrives: it may say whom to blame.
template <typename Stream>
void SendUntilClosed(shm::Ring from_rank, Stream& stream) {
  std::string message;
  while (from_rank.Await(message).ok() && SendInParts(message, stream)) {
  }
  v1::RelayFrame frame;
  frame.mutable_closed();
  stream.Write(frame);
}

// False if the stream broke.
template <typename Stream>
bool ReceiveUntilClosed(Stream& stream, shm::Ring to_rank) {
  std::string message;
  v1::RelayFrame frame;
  while (stream.Read(&frame)) {
    if (!frame.has_part() && !frame.has_last_part()) {
      return true;
    }
    message += frame.has_part() ? frame.part() : frame.last_part();
    if (message.size() > shm::Ring::kMaxMessageBytes) {
      to_rank.Close();
      message.clear();
    } else if (frame.has_last_part()) {
      // A write that fails closes the ring too. We read on, so that the sender is not left blocked.
      std::ignore = to_rank.Write(message, After(kWriteTimeout));
      message.clear();
    }
  }
  return false;
}

Status Dial(const v1::GroupOrder& order, uint32_t member, const shm::Link& link,
            const std::stop_token& stop) {
  TANDEM_ASSIGN_OR_RETURN(const HostPort address, ParseHostPort(order.root_address()));
  TANDEM_ASSIGN_OR_RETURN(const auto channel, rpc::MakeChannel(address));
  grpc::ClientContext context;
  const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
  const auto stream = v1::Pods::Stub(channel).Relay(&context);
  v1::RelayFrame frame;
  frame.mutable_opening()->set_epoch(order.epoch());
  frame.mutable_opening()->set_rank(member);
  stream->Write(frame);

  std::jthread sender([&] { SendUntilClosed(link.ToRoot(), *stream); });
  if (ReceiveUntilClosed(*stream, link.ToMember())) {
    link.CloseRings();
  } else {
    // The rank is released once our fault, which knows the cause, has been heard.
    link.ToRoot().Close();
  }
  sender.join();
  return rpc::FromGrpc(stream->Finish());
}

}  // namespace

void Relays::Open(const v1::GroupOrder& order, LocalRanks::Links links, RankListener& listener) {
  const auto bundle = std::make_shared<Bundle>();
  bundle->links = std::move(links);
  {
    const std::lock_guard lock(mutex_);
    bundles_[order.epoch()] = bundle;
    opened_.notify_all();
  }
  const uint32_t root = topology_.Group(order.group()).first;
  if (own_ranks_.Contains(root)) {
    return;
  }
  const auto dial = [order, root, bundle, &listener](uint32_t member) {
    const std::stop_token stop = bundle->closing.get_token();
    const Status status = Dial(order, member, bundle->links.at(member), stop);
    if (!status.ok() && !stop.stop_requested()) {
      listener.OnFault(
          MakeFault(v1::Fault::CAUSE_UNREACHABLE, std::array{root},
                    fmt::format("rank {} at {} cannot be reached from rank {}: {}", root,
                                order.root_address(), member, status.error().message)));
    }
  };
  for (const auto& [member, link] : bundle->links) {
    dialers_[order.epoch()].emplace_back(dial, member);
  }
}

void Relays::Close(uint64_t epoch) {
  std::unique_lock lock(mutex_);
  const auto closed = bundles_.extract(epoch);
  lock.unlock();
  if (closed.empty()) {
    return;
  }
  closed.mapped()->closing.request_stop();
  for (const auto& [member, link] : closed.mapped()->links) {
    link.CloseRings();
  }
  dialers_.erase(epoch);
}

Status Relays::Accept(grpc::ServerContext& context, ServerStream& stream) {
  v1::RelayFrame frame;
  if (!stream.Read(&frame)) {
    return CallerGone();
  }
  TANDEM_ASSIGN_OR_RETURN(const std::shared_ptr<Bundle> bundle, Claim(frame.opening(), context));
  const std::stop_callback cancel(bundle->closing.get_token(), [&] { context.TryCancel(); });
  const shm::Link& link = bundle->links.at(frame.opening().rank());
  const std::jthread sender([&] { SendUntilClosed(link.ToMember(), stream); });
  ReceiveUntilClosed(stream, link.ToRoot());
  link.CloseRings();
  return {};
}

Result<std::shared_ptr<Relays::Bundle>> Relays::Claim(const v1::RelayOpening& opening,
                                                      const grpc::ServerContext& context) {
  const TimePoint deadline = After(kOrderTimeout);
  const auto is_open = [&] { return bundles_.contains(opening.epoch()); };
  std::unique_lock lock(mutex_);
  while (!opened_.wait_for(lock, kCancelCheckInterval, is_open)) {
    if (Now() >= deadline || context.IsCancelled()) {
      return Error{Code::kFailedPrecondition, "the pod there has no ranks of this epoch"};
    }
  }
  const std::shared_ptr<Bundle> bundle = bundles_.at(opening.epoch());
  const uint32_t member = opening.rank();
  if (!bundle->links.contains(member) || own_ranks_.Contains(member) ||
      !bundle->claimed.insert(member).second) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("the pod there expects no link from rank {}", member)};
  }
  return bundle;
}

}  // namespace tandem::agent
