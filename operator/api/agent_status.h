#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

// What an agent serves at /status. A leader's covers its whole instance. Ranks wrote some of the
// text, so every string here is valid UTF-8 on one line, has no control character, and is bounded.
namespace tandem::api {

inline constexpr std::string_view kAgentStatusPath = "/status";
// Holds 1024 ranks, and 16 failures with 20 lines of 4 KiB each.
inline constexpr std::size_t kMaxAgentStatusBytes = 4 << 20;
// A tandem.v1.Trace, from the last `profile` command.
inline constexpr std::string_view kAgentTracePath = "/trace";
inline constexpr std::size_t kMaxAgentTraceBytes = 64 << 20;

// kUnknown is a state that a later agent has added.
enum class AgentState { kUnknown, kLoading, kReady, kDegraded, kRecovering, kDraining, kFailed };
enum class RankState { kUnknown, kLoading, kReady, kFailed, kStopped };
enum class AdapterState { kUnknown, kLoading, kReady, kFailed };

// As the agent spells them, or "Unknown".
std::string_view StateName(AgentState state);
std::string_view StateName(RankState state);
std::string_view StateName(AdapterState state);

struct RankStatus {
  int rank = 0;
  // The pod's place in its instance.
  int pod = 0;
  int dp_rank = 0;
  int tp_rank = 0;
  // 0 if it has no process.
  int pid = 0;
  std::string device;
  std::string device_id;
  RankState state = RankState::kUnknown;
  std::int64_t epoch = 0;
  int restarts = 0;
};

// A root cause. What it caused is only in `stopped_ranks`.
struct AgentFailure {
  // From 1 in each run.
  std::int64_t id = 0;
  // RFC 3339, by the clock of the leader's node.
  std::string time;
  // One CamelCase word, or "Unknown".
  std::string reason;
  std::string message;
  // Those blamed, and the pod of the first.
  std::vector<int> ranks;
  int pod = 0;
  std::string device_id;
  std::vector<int> stopped_ranks;
  // These three come a moment after the rest, once the ranks are gone.
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::vector<std::string> last_lines;
  // Set once the ranks serve again.
  std::optional<double> recovery_seconds;
  std::optional<double> load_seconds;

  bool operator==(const AgentFailure&) const = default;
};

struct AdapterStatus {
  std::string name;
  AdapterState state = AdapterState::kUnknown;
  // Why it has failed.
  std::string message;
  // Of the file that was loaded.
  std::string fingerprint;

  bool operator==(const AdapterStatus&) const = default;
};

struct RankOutcome {
  int rank = 0;
  bool ok = false;
  std::string message;
};

struct CommandStatus {
  std::string id;
  bool done = false;
  // Why it was not begun. Otherwise there is an outcome for each rank, once it is done.
  std::string refusal;
  std::vector<RankOutcome> ranks;
};

struct AgentStatus {
  std::string instance;
  std::string role;
  std::string revision;
  std::string engine;
  // New for each agent process.
  std::string run;
  AgentState state = AgentState::kUnknown;
  // Why, when the state is kFailed.
  std::string given_up;
  // From 0 to 1.
  double load_progress = 0;
  std::vector<std::string> waiting_for;
  std::vector<RankStatus> ranks;
  // Of the whole run. `failures` has its first and its latest, oldest first.
  std::int64_t failure_count = 0;
  std::vector<AgentFailure> failures;
  // Its servers hold certificates that have since been renewed.
  bool has_stale_certificates = false;
  // The digest of the last adapter order that has taken effect, and the adapters of the newest.
  std::string adapter_order;
  std::vector<AdapterStatus> adapters;
  // The latest few.
  std::vector<CommandStatus> commands;
};

// Fails unless `text` is a JSON object with a state, of at most kMaxAgentStatusBytes. Fields that
// are unknown or of another type are passed over, and lists that are too long are cut.
Result<AgentStatus> ParseAgentStatus(std::string_view text);

// Makes others' text like the strings above: at most `max_bytes`, and "..." if there was more.
std::string CleanLine(std::string_view text, std::size_t max_bytes);

}  // namespace tandem::api
