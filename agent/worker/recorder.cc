#include "agent/worker/recorder.h"

#include <algorithm>
#include <utility>

namespace tandem::worker {
namespace {

constexpr uint32_t kMostSpans = 1 << 18;
// Ranks meet twice a layer, and a peer that was there already would fill the trace with these.
constexpr Duration kShortestWaitKept = std::chrono::microseconds(20);

template <typename Length>
int64_t Microseconds(Length length) {
  return std::chrono::floor<std::chrono::microseconds>(length).count();
}

}  // namespace

v1::RankTrace Recorder::Restart(uint32_t max_spans) {
  Recording recording{.max_spans = std::min(max_spans, kMostSpans)};
  recording.spans.reserve(recording.max_spans);
  recording.began = Now();
  recording.began_by_calendar = std::chrono::system_clock::now();
  {
    const std::lock_guard lock(mutex_);
    std::swap(recording, recording_);
    on_ = max_spans > 0;
  }
  return recording.max_spans > 0 ? Describe(recording) : v1::RankTrace();
}

void Recorder::Add(Span span) {
  const std::lock_guard lock(mutex_);
  span.start = std::max(span.start, recording_.began);
  const Duration length = span.end - span.start;
  if (length < Duration::zero()) {
    return;
  }
  if (span.kind == v1::Span::KIND_STEP) {
    ++recording_.steps;
    recording_.step_time += length;
  } else if (span.kind == v1::Span::KIND_WAIT) {
    recording_.wait_time += length;
  } else if (span.kind == v1::Span::KIND_KV_READ || span.kind == v1::Span::KIND_KV_WRITE) {
    recording_.kv_bytes += span.amount;
  }
  if (span.kind == v1::Span::KIND_WAIT && length < kShortestWaitKept) {
    return;
  }
  if (recording_.spans.size() < recording_.max_spans) {
    recording_.spans.push_back(span);
  } else {
    ++recording_.dropped_spans;
  }
}

v1::RankTrace Recorder::Describe(const Recording& recording) {
  v1::RankTrace trace;
  trace.set_began(Microseconds(recording.began_by_calendar.time_since_epoch()));
  for (const Span& span : recording.spans) {
    v1::Span& entry = *trace.add_spans();
    entry.set_kind(span.kind);
    // Both ends are rounded alike, so that a span stays within the one around it.
    entry.set_start(Microseconds(span.start - recording.began));
    entry.set_duration(Microseconds(span.end - recording.began) - entry.start());
    entry.set_subject(span.subject);
    entry.set_amount(span.amount);
  }
  trace.set_dropped_spans(recording.dropped_spans);
  trace.set_steps(recording.steps);
  trace.set_step_time(Microseconds(recording.step_time));
  trace.set_wait_time(Microseconds(recording.wait_time));
  trace.set_kv_bytes(recording.kv_bytes);
  return trace;
}

}  // namespace tandem::worker
