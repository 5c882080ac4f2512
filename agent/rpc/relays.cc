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
// The leader sends every pod the rank table at the same moment.
constexpr auto kTableTimeout = std::chrono::seconds(30);
// A rank gives up on a peer after at most twice the hang timeout, and knows better whom to blame.
constexpr int kHangTimeoutsPerWrite = 3;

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
bool ReceiveUntilClosed(Stream& stream, shm::Ring to_rank, Duration write_timeout) {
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
      std::ignore = to_rank.Write(message, After(write_timeout));
      message.clear();
    }
  }
  return false;
}

}  // namespace

Relays::Relays(const v1::AgentConfig& config, uint32_t pod, const LocalRanks::Links& links,
               RankListener& listener)
    : topology_(Topology::Of(config.native())),
      own_ranks_(topology_.Pod(pod)),
      write_timeout_(std::chrono::seconds(config.hang_timeout_seconds()) * kHangTimeoutsPerWrite),
      links_(links),
      listener_(listener) {}

void Relays::Start(const std::string& epoch, const std::vector<HostPort>& pods) {
  const std::lock_guard lock(mutex_);
  epoch_ = epoch;
  started_.notify_all();
  for (const auto& link : links_) {
    const uint32_t member = link.first;
    if (stopped_ || !own_ranks_.Contains(member)) {
      continue;
    }
    const uint32_t root = topology_.RootOf(member);
    const HostPort& address = pods[topology_.PodOf(root)];
    dialers_.emplace_back([this, member, root, address](const std::stop_token& stop) {
      const Status status = Dial(member, address, stop);
      if (!status.ok() && !stop.stop_requested()) {
        listener_.OnFault(MakeFault(
            std::array{root}, fmt::format("rank {} at {} cannot be reached from rank {}: {}", root,
                                          address.ToString(), member, status.error().message)));
      }
    });
  }
}

Status Relays::Dial(uint32_t member, const HostPort& address, const std::stop_token& stop) {
  TANDEM_ASSIGN_OR_RETURN(const auto channel, rpc::MakeChannel(address));
  grpc::ClientContext context;
  const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
  const auto stream = v1::Pods::Stub(channel).Relay(&context);
  v1::RelayFrame frame;
  frame.mutable_opening()->set_epoch(epoch_);
  frame.mutable_opening()->set_rank(member);
  stream->Write(frame);

  const shm::Link& link = links_.at(member);
  std::jthread sender([&] { SendUntilClosed(link.ToRoot(), *stream); });
  if (ReceiveUntilClosed(*stream, link.ToMember(), write_timeout_)) {
    link.CloseRings();
  } else {
    // The rank is released once our fault, which knows the cause, has been heard.
    link.ToRoot().Close();
  }
  sender.join();
  return rpc::FromGrpc(stream->Finish());
}

Status Relays::Accept(ServerStream& stream) {
  v1::RelayFrame frame;
  if (!stream.Read(&frame)) {
    return CallerGone();
  }
  TANDEM_RETURN_IF_ERROR(Claim(frame.opening()));
  const shm::Link& link = links_.at(frame.opening().rank());
  const std::jthread sender([&] { SendUntilClosed(link.ToMember(), stream); });
  ReceiveUntilClosed(stream, link.ToRoot(), write_timeout_);
  link.CloseRings();
  return {};
}

Status Relays::Claim(const v1::RelayOpening& opening) {
  std::unique_lock lock(mutex_);
  started_.wait_for(lock, kTableTimeout, [this] { return !epoch_.empty() || stopped_; });
  if (epoch_.empty() || opening.epoch() != epoch_) {
    return Error{Code::kFailedPrecondition,
                 "the pod there belongs to another life of the instance"};
  }
  const uint32_t member = opening.rank();
  if (!links_.contains(member) || own_ranks_.Contains(member) || !claimed_.insert(member).second) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("the pod there expects no link from rank {}", member)};
  }
  return {};
}

void Relays::Stop() {
  std::vector<std::jthread> dialers;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    started_.notify_all();
    dialers.swap(dialers_);
  }
  for (const auto& [member, link] : links_) {
    link.CloseRings();
  }
}

}  // namespace tandem::agent
