#include "operator/cli/ranks/trace_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

namespace tandem::cli {
namespace {

// Equal ranks wait for each other too, by turns.
constexpr double kStragglingShareOfStep = 0.1;

uint32_t StepThread(uint32_t rank) {
  return 2 * rank + 1;
}

uint32_t TransferThread(uint32_t rank) {
  return 2 * rank + 2;
}

bool IsTransfer(const v1::Span& span) {
  return span.kind() == v1::Span::KIND_KV_READ || span.kind() == v1::Span::KIND_KV_WRITE;
}

// The fields `name` and `args`.
std::string DescribeSpan(const v1::Span& span) {
  const auto moving = [&](const char* name) {
    return fmt::format(R"("name":"{}","args":{{"sequence":"{}","bytes":{}}})", name, span.subject(),
                       span.amount());
  };
  switch (span.kind()) {
    case v1::Span::KIND_STEP:
      return fmt::format(R"("name":"step","args":{{"step":{},"tokens":{}}})", span.subject(),
                         span.amount());
    case v1::Span::KIND_WAIT:
      return fmt::format(R"("name":"wait for rank {0}","args":{{"rank":{0}}})", span.subject());
    case v1::Span::KIND_KV_READ:
      return moving("send KV");
    case v1::Span::KIND_KV_WRITE:
      return moving("receive KV");
    case v1::Span::KIND_KV_EXPORT:
      return moving("export KV");
    case v1::Span::KIND_KV_IMPORT:
      return moving("import KV");
    default:
      return R"("name":"unknown")";
  }
}

}  // namespace

TraceFile::TraceFile(std::string path)
    : path_(std::move(path)), partial_path_(fmt::format("{}.{}.partial", path_, getpid())) {}

TraceFile::~TraceFile() {
  unlink(partial_path_.c_str());
}

Status TraceFile::Open() {
  std::error_code ignored;
  const std::filesystem::file_status there = std::filesystem::status(path_, ignored);
  if (path_.empty() || (exists(there) && !is_regular_file(there))) {
    return Error{Code::kInvalidArgument,
                 fmt::format("--output must name a file, which \"{}\" is not", path_)};
  }
  file_.open(partial_path_);
  if (!file_) {
    return ErrnoError("cannot write " + path_);
  }
  file_ << R"({"displayTimeUnit":"ms","traceEvents":[)";
  return {};
}

void TraceFile::Add(const std::string& instance, const v1::Trace& trace) {
  ++instances_;
  AddName("process_name", 0, instance);
  for (const v1::RankTrace& rank : trace.ranks()) {
    AddName("thread_name", StepThread(rank.rank()), fmt::format("rank {}", rank.rank()));
    AddName("thread_name", TransferThread(rank.rank()), fmt::format("rank {} KV", rank.rank()));
    // Readers nest a span in one that starts in the same microsecond only if that comes first.
    std::for_each(rank.spans().rbegin(), rank.spans().rend(),
                  [&](const v1::Span& span) { AddSpan(rank, span); });
  }
}

Status TraceFile::Finish() {
  file_ << "\n]}\n";
  file_.close();
  if (!file_ || std::rename(partial_path_.c_str(), path_.c_str()) != 0) {
    return ErrnoError("cannot write " + path_);
  }
  return {};
}

void TraceFile::AddName(const char* kind, uint32_t thread, const std::string& name) {
  AddEvent(thread, fmt::format(R"("ph":"M","name":"{}","args":{{"name":{}}})", kind,
                               nlohmann::json(name).dump()));
}

void TraceFile::AddSpan(const v1::RankTrace& rank, const v1::Span& span) {
  const uint32_t thread = IsTransfer(span) ? TransferThread(rank.rank()) : StepThread(rank.rank());
  AddEvent(thread, fmt::format(R"("ph":"X","ts":{},"dur":{},{})", rank.began() + span.start(),
                               span.duration(), DescribeSpan(span)));
}

void TraceFile::AddEvent(uint32_t thread, const std::string& event) {
  // As in a real system, no two threads have the same id, and the main one has its process's.
  constexpr uint32_t kIdsInProcess = 10000;
  const uint32_t process = instances_ * kIdsInProcess;
  file_ << (std::exchange(has_events_, true) ? ",\n" : "\n")
        << fmt::format(R"({{"pid":{},"tid":{},{}}})", process, process + thread, event);
}

// A rank that is late makes the others wait, directly or through the root, and never waits itself.
std::vector<std::string> NameStragglers(const v1::Trace& trace) {
  std::map<uint32_t, std::vector<const v1::RankTrace*>> groups;
  for (const v1::RankTrace& rank : trace.ranks()) {
    groups[rank.group()].push_back(&rank);
  }
  std::vector<std::string> sentences;
  for (auto& [group, ranks] : groups) {
    std::ranges::sort(ranks, {}, &v1::RankTrace::wait_time);
    if (ranks.size() < 2 || ranks[1]->step_time() == 0) {
      continue;
    }
    const double share = static_cast<double>(ranks[1]->wait_time() - ranks[0]->wait_time()) /
                         static_cast<double>(ranks[1]->step_time());
    if (share > kStragglingShareOfStep) {
      sentences.push_back(fmt::format("the others wait for rank {}, for {:.0f}% of their steps",
                                      ranks[0]->rank(), 100 * share));
    }
  }
  return sentences;
}

}  // namespace tandem::cli
