#include "agent/executor/rank_process.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <csignal>

#include "agent/shm/endpoint.h"
#include "agent/shm/link.h"
#include "common/sleep.h"
#include "common/text.h"

namespace tandem::agent {
namespace {

using shm::Channel;

constexpr std::array kRequestChannels = {Channel::kExecute, Channel::kControl, Channel::kKv,
                                         Channel::kRecovery};
// Callers take turns, so a channel holds at most one large request.
constexpr size_t kMaxQueuedBytes = 32 << 20;
constexpr size_t kMaxFaultBytes = 2000;
// A rank that closes its rings is about to exit or to send a fault, and either says more.
constexpr auto kExplanationGrace = std::chrono::seconds(1);

bool IsCrash(const ExitStatus& exit) {
  return exit.signal == SIGABRT || exit.signal == SIGSEGV || exit.signal == SIGBUS ||
         exit.signal == SIGFPE;
}

}  // namespace

Result<std::unique_ptr<RankProcess>> RankProcess::Launch(const Options& options,
                                                         RankListener& listener) {
  TANDEM_ASSIGN_OR_RETURN(
      shm::Segment segment,
      shm::Segment::Create({.rank = options.rank, .threads = options.placement.threads}));
  std::array<int, 2> output{};
  if (pipe2(output.data(), O_CLOEXEC) != 0) {
    return ErrnoError("cannot make a pipe for a rank's log");
  }
  UniqueFd output_reader(output[0]);
  const UniqueFd output_writer(output[1]);
  ProcessSpec spec{.command = options.command,
                   .environment = options.placement.environment,
                   .descriptors = {{STDOUT_FILENO, output_writer.get()},
                                   {STDERR_FILENO, output_writer.get()},
                                   {shm::kSegmentFd, segment.fd()}}};
  int next_fd = shm::kFirstLinkFd;
  for (const int link_fd : options.link_fds) {
    spec.descriptors[next_fd++] = link_fd;
  }
  TANDEM_ASSIGN_OR_RETURN(ChildProcess process, ChildProcess::Spawn(spec));
  std::unique_ptr<RankProcess> rank(new RankProcess(options, listener, std::move(segment),
                                                    std::move(output_reader), std::move(process)));
  rank->StartThreads();
  return rank;
}

RankProcess::RankProcess(const Options& options, RankListener& listener, shm::Segment segment,
                         UniqueFd output, ChildProcess process)
    : rank_(options.rank),
      group_(options.group),
      listener_(listener),
      segment_(std::move(segment)),
      log_(rank_, std::move(output)),
      process_(std::move(process)) {
  for (const Channel channel : kRequestChannels) {
    outboxes_.try_emplace(channel, kMaxQueuedBytes, [this, channel](const Parcel& parcel) {
      // A write that fails has missed its deadline, which the caller sees for itself.
      std::ignore = segment_.ToRank(channel).Write(parcel.bytes, parcel.deadline);
    });
  }
}

RankProcess::~RankProcess() {
  AskToStop();
}

Status RankProcess::Send(Channel channel, std::string_view request, TimePoint deadline) {
  Outbox<Parcel>& outbox = outboxes_.at(channel);
  const auto write_at_once = [&] {
    shm::Ring ring = segment_.ToRank(channel);
    return ring.HasRoomFor(request.size()) && ring.Write(request, Now()).ok();
  };
  if (outbox.Bypass(write_at_once) ||
      outbox.Post({std::string(request), deadline}, request.size())) {
    return {};
  }
  return Error{Code::kResourceExhausted, "too many requests wait for the rank"};
}

void RankProcess::Supervise() {
  if (const std::optional<ExitStatus> exit = process_.Poll(); exit && !exit_reported_) {
    exit_reported_ = true;
    Report(exit->Describe(), IsCrash(*exit));
  }
}

void RankProcess::AskToStop() {
  exit_reported_ = true;
  for (std::jthread& reader : readers_) {
    reader.request_stop();
  }
  segment_.CloseRings();
  process_.Signal(SIGTERM);
}

void RankProcess::KillAt(TimePoint deadline) {
  process_.Stop(SIGTERM, TimeUntil(deadline));
}

void RankProcess::StartThreads() {
  log_.Start();
  for (const Channel channel : kRequestChannels) {
    readers_.emplace_back(
        [this, channel](const std::stop_token& stop) { ReadReplies(channel, stop); });
  }
  readers_.emplace_back([this](const std::stop_token& stop) { ReadFaults(stop); });
}

void RankProcess::ReadReplies(Channel channel, const std::stop_token& stop) {
  auto endpoint = shm::Endpoint::OfAgent(segment_, channel);
  v1::RankReply reply;
  Status status;
  while ((status = endpoint.Await(reply)).ok() && !stop.stop_requested()) {
    listener_.OnReply(rank_, reply);
  }
  if (!status.ok()) {
    ReportBrokenChannel(status.error(), stop);
  }
}

// Only the first fault counts: after it the rank's group is of no more use.
void RankProcess::ReadFaults(const std::stop_token& stop) {
  v1::Fault fault;
  const Status status = shm::Endpoint::OfAgent(segment_, Channel::kError).Await(fault);
  if (!status.ok()) {
    ReportBrokenChannel(status.error(), stop);
    return;
  }
  const std::string message = Abbreviate(fault.message(), kMaxFaultBytes);
  std::vector<uint32_t> blamed = group_.List();
  std::erase_if(blamed, [&](uint32_t rank) {
    return std::find(fault.ranks().begin(), fault.ranks().end(), rank) == fault.ranks().end();
  });
  if (blamed.empty()) {
    Report("failed: " + message);
  } else {
    listener_.OnFault(MakeFault(blamed, fmt::format("{} (seen by rank {})", message, rank_)));
  }
}

void RankProcess::ReportBrokenChannel(const Error& error, const std::stop_token& stop) {
  if (error.code == Code::kUnavailable) {
    Sleep(kExplanationGrace, stop);
  }
  if (!stop.stop_requested()) {
    Report("broke a channel: " + error.message);
  }
}

void RankProcess::Report(std::string_view what, bool crashed) {
  v1::Fault fault = MakeFault(std::array{rank_}, fmt::format("rank {} {}", rank_, what));
  fault.set_crashed(crashed);
  listener_.OnFault(fault);
}

}  // namespace tandem::agent
