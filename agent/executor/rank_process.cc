#include "agent/executor/rank_process.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <csignal>
#include <fstream>

#include "agent/executor/nap.h"
#include "agent/shm/endpoint.h"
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
constexpr auto kMemoryCheckInterval = std::chrono::seconds(5);

// Zero if the process has ended.
uint64_t ResidentBytes(pid_t pid) {
  std::ifstream statm(fmt::format("/proc/{}/statm", pid));
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  statm >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

bool IsCrash(const ExitStatus& exit) {
  return exit.signal == SIGABRT || exit.signal == SIGSEGV || exit.signal == SIGBUS ||
         exit.signal == SIGFPE;
}

uint64_t Milliseconds(Duration duration) {
  return std::chrono::floor<std::chrono::milliseconds>(duration).count();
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
  TANDEM_ASSIGN_OR_RETURN(auto body,
                          StartRankBody(options.command, options.placement,
                                        {output_writer.get(), segment.fd(), options.link_fds}));
  std::unique_ptr<RankProcess> rank(new RankProcess(options, listener, std::move(segment),
                                                    std::move(output_reader), std::move(body)));
  rank->StartThreads();
  return rank;
}

RankProcess::RankProcess(const Options& options, RankListener& listener, shm::Segment segment,
                         UniqueFd output, std::unique_ptr<RankBody> body)
    : rank_(options.rank),
      group_(options.group),
      listener_(listener),
      segment_(std::move(segment)),
      log_(rank_, std::move(output)),
      body_(std::move(body)) {
  for (const Channel channel : kRequestChannels) {
    shm::Ring& ring = request_rings_.try_emplace(channel, segment_.ToRank(channel)).first->second;
    outboxes_.try_emplace(channel, kMaxQueuedBytes, [&ring](const Parcel& parcel) {
      // A write that fails has missed its deadline, which the caller sees for itself.
      std::ignore = ring.Write(parcel.bytes, parcel.deadline);
    });
  }
}

RankProcess::~RankProcess() {
  AskToStop();
}

Status RankProcess::Send(Channel channel, std::string_view request, TimePoint deadline) {
  Outbox<Parcel>& outbox = outboxes_.at(channel);
  const auto write_at_once = [&] {
    shm::Ring& ring = request_rings_.at(channel);
    return ring.HasRoomFor(request.size()) && ring.Write(request, Now()).ok();
  };
  if (outbox.Bypass(write_at_once) ||
      outbox.Post({std::string(request), deadline}, request.size())) {
    steps_sent_ += channel == Channel::kExecute ? 1 : 0;
    return {};
  }
  return Error{Code::kResourceExhausted, "too many requests wait for the rank"};
}

v1::RankVitals RankProcess::Examine() {
  if (!exit_ && !asked_to_stop_ && (exit_ = body_->Poll())) {
    ReportExit(*exit_);
  }
  const shm::Vitals shown = segment_.vitals();
  v1::RankVitals vitals;
  vitals.set_rank(rank_);
  vitals.set_pid(body_->pid());
  vitals.set_load_progress(segment_.load_progress());
  vitals.set_step(shown.step);
  if (shown.awaited_rank && group_.Contains(*shown.awaited_rank)) {
    vitals.set_awaited_rank(*shown.awaited_rank);
  }
  if (shown.heartbeat != 0) {
    vitals.set_silent_milliseconds(Milliseconds(heartbeat_.Observe(shown.heartbeat, Now())));
  }
  if (const uint32_t answered = steps_answered_; answered != steps_sent_) {
    const uint64_t progress = uint64_t{answered} + shown.progress;
    vitals.set_stalled_milliseconds(Milliseconds(progress_.Observe(progress, Now())));
  } else {
    progress_ = {};
  }
  DescribeWork(*vitals.mutable_work());
  return vitals;
}

void RankProcess::DescribeWork(v1::RankWork& work) {
  const shm::Work shown = segment_.work();
  work.set_steps(shown.steps);
  work.set_step_nanoseconds(shown.step_time.count());
  work.set_wait_nanoseconds(shown.wait_time.count());
  work.set_batched_sequences(shown.batched_sequences);
  work.set_sequences(shown.sequences);
  work.set_kv_usage(shown.kv_usage);
  for (const Channel channel : kRequestChannels) {
    work.set_ring_bytes_to_rank(work.ring_bytes_to_rank() +
                                segment_.ToRank(channel).unread_bytes());
    work.set_ring_bytes_to_agent(work.ring_bytes_to_agent() +
                                 segment_.ToAgent(channel).unread_bytes());
  }
  if (Now() >= next_memory_check_) {
    next_memory_check_ = After(kMemoryCheckInterval);
    resident_bytes_ = ResidentBytes(body_->pid());
  }
  work.set_resident_bytes(resident_bytes_);
}

void RankProcess::AskToStop() {
  if (std::exchange(asked_to_stop_, true)) {
    return;
  }
  exit_ = body_->Poll();
  for (std::jthread& reader : readers_) {
    reader.request_stop();
  }
  segment_.CloseRings();
  body_->AskToStop();
}

v1::RankEnding RankProcess::Ending() {
  v1::RankEnding ending;
  ending.set_rank(rank_);
  if (exit_) {
    ending.set_exit_code(exit_->code);
    ending.set_signal(exit_->signal);
  }
  for (std::string& line : log_.Finish()) {
    ending.add_last_lines(std::move(line));
  }
  return ending;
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
    steps_answered_ += channel == Channel::kExecute ? 1 : 0;
    const std::chrono::nanoseconds step_time(reply.step().nanoseconds());
    listener_.OnReply(rank_, reply);
    if (channel == Channel::kExecute) {
      NapIfFarAhead(step_time);
    }
  }
  if (!status.ok()) {
    ReportBrokenChannel(status.error(), stop);
  }
}

void RankProcess::NapIfFarAhead(Duration step_time) {
  const Duration nap = NapTime(static_cast<int32_t>(steps_sent_ - steps_answered_), step_time);
  if (nap > Duration::zero() && segment_.ToAgent(Channel::kExecute).unread_bytes() == 0) {
    std::this_thread::sleep_for(nap);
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
  if (fault.cause() == v1::Fault::CAUSE_DEVICE) {
    v1::Fault own = OwnFault(v1::Fault::CAUSE_DEVICE, "reported a device error: " + message);
    own.set_step(fault.step());
    listener_.OnFault(own);
  } else if (blamed.empty()) {
    listener_.OnFault(OwnFault(v1::Fault::CAUSE_REPORTED, "failed: " + message));
  } else {
    listener_.OnFault(MakeFault(v1::Fault::CAUSE_UNREACHABLE, blamed,
                                fmt::format("{} (seen by rank {})", message, rank_)));
  }
}

void RankProcess::ReportBrokenChannel(const Error& error, const std::stop_token& stop) {
  if (error.code == Code::kUnavailable) {
    Sleep(kExplanationGrace, stop);
  }
  if (!stop.stop_requested()) {
    listener_.OnFault(OwnFault(v1::Fault::CAUSE_PROTOCOL, "broke a channel: " + error.message));
  }
}

void RankProcess::ReportExit(const ExitStatus& exit) {
  const auto cause = exit.signal != 0 ? v1::Fault::CAUSE_SIGNAL : v1::Fault::CAUSE_EXITED;
  v1::Fault fault = OwnFault(cause, exit.Describe());
  fault.set_crashed(IsCrash(exit));
  fault.set_step(segment_.vitals().step);
  listener_.OnFault(fault);
}

v1::Fault RankProcess::OwnFault(v1::Fault::Cause cause, std::string_view what) const {
  return MakeFault(cause, std::array{rank_}, fmt::format("rank {} {}", rank_, what));
}

}  // namespace tandem::agent
