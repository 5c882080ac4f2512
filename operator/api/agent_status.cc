#include "operator/api/agent_status.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <nlohmann/json.hpp>

#include "common/text.h"

namespace tandem::api {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxNameBytes = 253;
constexpr std::size_t kMaxReasonBytes = 63;
constexpr std::size_t kMaxMessageBytes = 1000;
constexpr std::size_t kMaxRanks = 1024;
constexpr std::size_t kMaxAwaited = 64;
constexpr std::size_t kMaxFailures = 16;
constexpr std::size_t kMaxLastLines = 20;
constexpr std::size_t kMaxAdapters = 64;
constexpr std::size_t kMaxCommands = 4;
// 253 characters.
constexpr std::size_t kMaxAdapterNameBytes = 4 * kMaxNameBytes;

// In the order of their enums.
constexpr std::array<std::string_view, 7> kAgentStates = {
    "Unknown", "Loading", "Ready", "Degraded", "Recovering", "Draining", "Failed"};
constexpr std::array<std::string_view, 5> kRankStates = {"Unknown", "Loading", "Ready", "Failed",
                                                         "Stopped"};
constexpr std::array<std::string_view, 4> kAdapterStates = {"Unknown", "Loading", "Ready",
                                                            "Failed"};

const json& Field(const json& object, std::string_view key) {
  static const json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::string Text(const json& value, std::size_t max_bytes = kMaxNameBytes) {
  return value.is_string() ? CleanLine(value.get_ref<const std::string&>(), max_bytes) : "";
}

std::string Line(const json& value) {
  return Text(value, kMaxMessageBytes);
}

// Nothing for a negative number, or one that does not fit.
template <typename Number>
std::optional<Number> Whole(const json& value) {
  constexpr auto kLargest = static_cast<std::uint64_t>(std::numeric_limits<Number>::max());
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > kLargest) {
    return std::nullopt;
  }
  return value.get<Number>();
}

int Small(const json& value) {
  return Whole<int>(value).value_or(0);
}

std::int64_t Large(const json& value) {
  return Whole<std::int64_t>(value).value_or(0);
}

std::optional<double> Amount(const json& value) {
  return value.is_number() ? std::optional(std::max(value.get<double>(), 0.0)) : std::nullopt;
}

template <typename State, std::size_t kCount>
State StateOf(const json& value, const std::array<std::string_view, kCount>& names) {
  const auto found = std::ranges::find(names, Text(value));
  return found == names.end() ? State::kUnknown : static_cast<State>(found - names.begin());
}

// Of a list that is too long, the first `head` entries and the last `tail`.
template <typename Item>
std::vector<Item> List(const json& list, Item (*read)(const json&), std::size_t head,
                       std::size_t tail = 0) {
  std::vector<Item> items;
  for (std::size_t index = 0; list.is_array() && index < list.size(); ++index) {
    if (index < head || index + tail >= list.size()) {
      items.push_back(read(list[index]));
    }
  }
  return items;
}

std::string Reason(const json& value) {
  const std::string word = Text(value, kMaxReasonBytes);
  const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
  return !word.empty() && std::ranges::all_of(word, is_letter) ? word : "Unknown";
}

RankStatus ReadRank(const json& rank) {
  return {.rank = Small(Field(rank, "rank")),
          .pod = Small(Field(rank, "pod")),
          .dp_rank = Small(Field(rank, "dpRank")),
          .tp_rank = Small(Field(rank, "tpRank")),
          .pid = Small(Field(rank, "pid")),
          .device = Text(Field(rank, "device")),
          .device_id = Text(Field(rank, "deviceId")),
          .state = StateOf<RankState>(Field(rank, "state"), kRankStates),
          .epoch = Large(Field(rank, "epoch")),
          .restarts = Small(Field(rank, "restarts"))};
}

AgentFailure ReadFailure(const json& failure) {
  return {.id = Large(Field(failure, "id")),
          .time = Text(Field(failure, "time")),
          .reason = Reason(Field(failure, "reason")),
          .message = Line(Field(failure, "message")),
          .ranks = List(Field(failure, "ranks"), Small, kMaxRanks),
          .pod = Small(Field(failure, "pod")),
          .device_id = Text(Field(failure, "deviceId")),
          .stopped_ranks = List(Field(failure, "stoppedRanks"), Small, kMaxRanks),
          .exit_code = Whole<int>(Field(failure, "exitCode")),
          .signal = Whole<int>(Field(failure, "signal")),
          .last_lines = List(Field(failure, "lastLines"), Line, 0, kMaxLastLines),
          .recovery_seconds = Amount(Field(failure, "recoverySeconds")),
          .load_seconds = Amount(Field(failure, "loadSeconds"))};
}

AdapterStatus ReadAdapter(const json& adapter) {
  return {.name = Text(Field(adapter, "name"), kMaxAdapterNameBytes),
          .state = StateOf<AdapterState>(Field(adapter, "state"), kAdapterStates),
          .message = Line(Field(adapter, "message")),
          .fingerprint = Text(Field(adapter, "fingerprint"))};
}

RankOutcome ReadOutcome(const json& outcome) {
  return {.rank = Small(Field(outcome, "rank")),
          .ok = Field(outcome, "ok") == true,
          .message = Line(Field(outcome, "message"))};
}

CommandStatus ReadCommand(const json& command) {
  return {.id = Text(Field(command, "id")),
          .done = Field(command, "done") == true,
          .refusal = Line(Field(command, "refusal")),
          .ranks = List(Field(command, "ranks"), ReadOutcome, kMaxRanks)};
}

// U+0080 to U+009F, which some terminals obey as they do escape sequences. `text` is valid UTF-8.
std::string EscapeUpperControls(std::string_view text) {
  std::string escaped;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '\xC2' && static_cast<std::uint8_t>(text[index + 1]) < 0xA0) {
      escaped += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(text[++index]));
    } else {
      escaped += text[index];
    }
  }
  return escaped;
}

}  // namespace

std::string_view StateName(AgentState state) {
  return kAgentStates.at(static_cast<std::size_t>(state));
}

std::string_view StateName(RankState state) {
  return kRankStates.at(static_cast<std::size_t>(state));
}

std::string_view StateName(AdapterState state) {
  return kAdapterStates.at(static_cast<std::size_t>(state));
}

std::string CleanLine(std::string_view text, std::size_t max_bytes) {
  // Escaping makes it longer, so it is cut again.
  return Abbreviate(EscapeUpperControls(EscapeControls(Abbreviate(text, max_bytes))), max_bytes);
}

Result<AgentStatus> ParseAgentStatus(std::string_view text) {
  if (text.size() > kMaxAgentStatusBytes) {
    return Error{Code::kResourceExhausted,
                 fmt::format("the agent's status exceeds {} bytes", kMaxAgentStatusBytes)};
  }
  const json status = json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!Field(status, "state").is_string()) {
    return Error{Code::kDataLoss, "the answer is not an agent's status: " + CleanLine(text, 80)};
  }
  return AgentStatus{
      .instance = Text(Field(status, "instance")),
      .role = Text(Field(status, "role")),
      .revision = Text(Field(status, "revision")),
      .engine = Text(Field(status, "engine")),
      .run = Text(Field(status, "run")),
      .state = StateOf<AgentState>(Field(status, "state"), kAgentStates),
      .given_up = Line(Field(status, "givenUp")),
      .load_progress = std::min(Amount(Field(status, "loadProgress")).value_or(0), 1.0),
      .waiting_for = List(Field(status, "waitingFor"), Line, kMaxAwaited),
      .ranks = List(Field(status, "ranks"), ReadRank, kMaxRanks),
      .failure_count = Large(Field(status, "failureCount")),
      .failures = List(Field(status, "failures"), ReadFailure, 1, kMaxFailures - 1),
      .has_stale_certificates = Field(status, "staleCertificates") == true,
      .adapter_order = Text(Field(status, "adapterOrder")),
      .adapters = List(Field(status, "adapters"), ReadAdapter, kMaxAdapters),
      .commands = List(Field(status, "commands"), ReadCommand, 0, kMaxCommands)};
}

}  // namespace tandem::api
