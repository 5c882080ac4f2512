#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "agent/executor/topology.h"
#include "common/clock.h"
#include "proto/pods.pb.h"

// What an engine tells its agent, whatever its ranks are.
namespace tandem::agent {

// kFailed is the blamed rank, until it is launched again. Any other that is down is kStopped.
enum class RankState { kStopped, kLoading, kReady, kFailed };

struct RankHealth {
  static RankHealth At(const Topology& topology, uint32_t rank) {
    return {.rank = rank,
            .pod = topology.PodOf(rank),
            .dp_rank = topology.GroupOf(rank),
            .tp_rank = rank - topology.RootOf(rank)};
  }

  uint32_t rank = 0;
  uint32_t pod = 0;
  uint32_t dp_rank = 0;
  uint32_t tp_rank = 0;
  RankState state = RankState::kStopped;
  // In its own pod. Zero while it has no process.
  pid_t pid = 0;
  float load_progress = 0;
  std::string device_id;
  uint64_t epoch = 0;
  uint32_t restarts = 0;
  // A leader knows these two once the rank has loaded.
  std::string device;
  uint64_t weight_bytes = 0;
  // A leader's latest news of a running rank. An external engine's has no `work`, but a lane.
  std::optional<v1::RankVitals> vitals;
  std::optional<v1::LaneVitals> lane;
};

// A failure that no other caused.
struct FailureRecord {
  // Counts from 1.
  uint64_t id = 0;
  std::chrono::system_clock::time_point time;
  v1::Fault fault;
  // Of the first blamed rank. The ending comes when the rank is gone.
  uint32_t pod = 0;
  std::string device_id;
  v1::RankEnding ending;
  // Those that were stopped because of it.
  std::vector<uint32_t> stopped_ranks;
  // From `time` until all serve again, and the part of that in which they loaded and warmed up.
  std::optional<Duration> recovery_time;
  Duration load_time = Duration::zero();
};

// Why an agent must exit.
struct EngineFailure {
  enum class Cause { kModel, kDevices, kOther };
  Cause cause = Cause::kOther;
  std::string message;
};

// As v1::Links.
struct Links {
  uint64_t id = 0;
  std::vector<uint64_t> peer_ids;

  bool operator==(const Links&) const = default;
};

struct AdapterHealth {
  enum class State { kLoading, kReady, kFailed };

  std::string name;
  State state = State::kLoading;
  // Why it has failed.
  std::string message;
  std::string fingerprint;
};

struct RankOutcome {
  uint32_t rank = 0;
  bool ok = false;
  std::string message;
};

struct CommandRecord {
  std::string id;
  bool done = false;
  // Why it was not begun. Otherwise there is an outcome for each rank, once it is done.
  std::string refusal;
  std::vector<RankOutcome> ranks;
};

struct EngineHealth {
  v1::Standing standing = v1::STANDING_LOADING;
  // A leader lists the instance's, and a follower its own.
  std::vector<RankHealth> ranks;
  // The pods, peers or devices that it lacks, in words.
  std::vector<std::string> waiting_for;
  // Absent if it can work with any instance of its revision.
  std::optional<Links> links;
  // The first and the latest, oldest first.
  std::vector<FailureRecord> failures;
  // Why some ranks will not be started again. Empty if all will.
  std::string given_up;
  // Its servers hold certificates that have since been renewed, and read them only at their start.
  bool has_stale_certificates = false;
  // Another pod of the instance is stopping, so this one should too.
  bool drain_requested = false;
  // Its ranks may be computing for requests that only the leader counts.
  bool serves_leader = false;
  std::optional<EngineFailure> fatal;
  // The digest of the last order that has taken effect, and the adapters of the newest.
  std::string adapter_order;
  std::vector<AdapterHealth> adapters;
  // The names that requests may ask for now, in order.
  std::vector<std::string> served_adapters;
  // The latest, oldest first.
  std::vector<CommandRecord> commands;

  [[nodiscard]] bool serves() const {
    return standing == v1::STANDING_READY || standing == v1::STANDING_DEGRADED;
  }
};

// An epoch's lower half counts the leader's starts, and is what people are shown.
inline uint32_t ShownEpoch(uint64_t epoch) {
  return static_cast<uint32_t>(epoch);
}

// Each is one CamelCase word, for /status and metrics.
const char* NameOf(RankState state);
const char* ReasonOf(v1::Fault::Cause cause);

}  // namespace tandem::agent
