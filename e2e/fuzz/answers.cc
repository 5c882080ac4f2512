// What engines send: MindIE's /dresult, vLLM's events and hand-off, and their metrics.
#include "agent/engine/external/metrics_text.h"
#include "agent/engine/mindie/records.h"
#include "agent/engine/vllm/event_stream.h"
#include "agent/engine/vllm/hand_off.h"
#include "e2e/fuzz/target.h"

namespace tandem::fuzz {
namespace {

std::vector<agent::mindie::Record> RecordsIn(const std::vector<std::string_view>& parts) {
  agent::mindie::RecordReader reader;
  std::vector<agent::mindie::Record> records;
  for (const std::string_view part : parts) {
    if (!reader.Feed(part, records).ok()) {
      break;
    }
  }
  return records;
}

std::string EventsIn(const std::vector<std::string_view>& parts) {
  agent::vllm::EventStream stream("{}");
  std::string events;
  for (const std::string_view part : parts) {
    if (!stream.Feed(part, events).ok() || stream.ended()) {
      break;
    }
  }
  return events;
}

}  // namespace

void Try(std::string_view input) {
  Require(RecordsIn({input}) == RecordsIn(Cut(input)), "the records depend on the cuts");
  Require(EventsIn({input}) == EventsIn(Cut(input)), "the events depend on the cuts");
  std::ignore = agent::vllm::PrefillBody(input);
  std::ignore = agent::vllm::TicketIn(input);
  std::ignore = agent::vllm::DecodeBody(input, "{}");
  v1::LaneVitals::Load load;
  for (const agent::Sample& sample : agent::FindSamples(input, {"a", "b", "c"})) {
    agent::NoteLoad({"a", "b", "c"}, sample, load);
  }
}

}  // namespace tandem::fuzz
