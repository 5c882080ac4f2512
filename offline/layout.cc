#include "offline/layout.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "common/files.h"

namespace tandem::offline {
namespace {

constexpr uint32_t kMaxTp = 16;
constexpr uint32_t kMaxLocalRanks = 64;
constexpr uint32_t kStepTokens = 512;
// A download may be part of it.
constexpr uint32_t kLoadTimeoutSeconds = 12 * 3600;
constexpr const char* kLoopback = "127.0.0.1";
// Below those that Linux gives to clients, and torchrun's own.
constexpr uint16_t kFirstJobPort = 20000;
constexpr uint16_t kJobPorts = 9000;

Error Mistake(std::string message) {
  return {Code::kInvalidArgument, std::move(message)};
}

Result<uint32_t> ChooseTp(const Options& options, const std::optional<LauncherPlace>& launcher) {
  const uint32_t tp = options.tp.value_or(launcher ? std::max(1U, launcher->size / options.dp) : 1);
  if (launcher && (tp * options.dp != launcher->size || tp > kMaxTp)) {
    return Mistake(fmt::format(
        "{} has started {} processes, so --dp times --tp must be that, with --tp at most {}",
        launcher->launcher, launcher->size, kMaxTp));
  }
  if (!launcher && tp * options.dp > kMaxLocalRanks) {
    return Mistake(fmt::format("--dp times --tp is {}, and one machine runs at most {} ranks",
                               tp * options.dp, kMaxLocalRanks));
  }
  if (tp % options.ep != 0) {
    return Mistake(fmt::format("--ep is {}; it must divide --tp, which is {}", options.ep, tp));
  }
  return tp;
}

v1::AgentConfig MakeConfig(const Options& options, uint32_t tp, uint32_t ranks_per_process) {
  v1::AgentConfig config;
  config.set_deployment("offline");
  config.set_revision("offline");
  // It is the role that tokenizes.
  config.set_role(v1::ROLE_PREFILL);
  config.mutable_model()->set_name("offline");
  config.set_max_seq_len(options.max_seq_len);
  config.set_startup_timeout_seconds(std::max(kLoadTimeoutSeconds, options.timeout_seconds));
  config.set_hang_timeout_seconds(options.timeout_seconds);
  config.set_max_restarts(0);
  config.set_restart_window_seconds(options.timeout_seconds);
  v1::NativeConfig& native = *config.mutable_native();
  native.set_max_batch_size(options.batch_size);
  native.set_max_batch_tokens(kStepTokens);
  native.set_max_queue_size(options.batch_size * options.dp);
  native.set_threads(options.threads);
  native.set_deterministic(options.deterministic);
  native.set_dp(options.dp);
  native.set_tp(tp);
  native.set_ep(options.ep);
  native.set_ranks_per_pod(ranks_per_process);
  native.set_device_variable(options.device_variable);
  if (ranks_per_process > 1) {
    native.add_worker_command(SiblingProgram("tandem-worker"));
    native.add_worker_command("serve");
  }
  return config;
}

uint16_t PortOfJob(size_t job) {
  return kFirstJobPort + job % kJobPorts;
}

// MASTER_PORT itself is torchrun's, and the next one often another job's.
Result<HostPort> BesideMaster(const std::string& host, const std::string& port) {
  const Result<HostPort> master = ParseHostPort(":" + port);
  if (!master.ok()) {
    return Mistake("MASTER_PORT must be a number from 0 to 65535");
  }
  return HostPort{host, PortOfJob(master->port)};
}

Result<HostPort> FindRendezvous(const Options& options, const LauncherPlace& place,
                                const agent::Environment& environment) {
  if (options.rendezvous.port != 0) {
    return options.rendezvous;
  }
  if (environment.contains("MASTER_ADDR") && environment.contains("MASTER_PORT")) {
    return BesideMaster(environment.at("MASTER_ADDR"), environment.at("MASTER_PORT"));
  }
  if (place.local && place.local->size < place.size) {
    return Mistake(
        fmt::format("the processes of {} are on several machines; pass --rendezvous HOST:PORT with "
                    "the machine of process 0, or set MASTER_ADDR and MASTER_PORT",
                    place.launcher));
  }
  return HostPort{kLoopback,
                  PortOfJob(place.job.empty() ? getppid() : std::hash<std::string>()(place.job))};
}

// The launcher may have given this process CPUs and a device of its own, or left it all of them.
Result<agent::Placement> PlaceLaunchedRank(v1::NativeConfig native, const LauncherPlace& place,
                                           LauncherPlace::Local local, const Machine& machine) {
  const auto devices = machine.environment.find(native.device_variable());
  const bool has_own_device =
      devices != machine.environment.end() && devices->second.find(',') == std::string::npos;
  const uint32_t sharers = has_own_device ? 1 : local.size;
  const uint32_t index = has_own_device ? 0 : local.rank;
  const uint32_t shared_cpus = place.binds_cpus ? machine.cpus : machine.usable_cpus;
  const uint32_t cpus = std::clamp(shared_cpus / local.size, 1U, machine.usable_cpus);
  native.set_ranks_per_pod(sharers);
  TANDEM_ASSIGN_OR_RETURN(
      const std::vector<agent::Placement> placements,
      agent::PlaceRanks(native, place.rank - index, cpus * sharers, machine.environment));
  return placements[index];
}

Status JoinJob(const Options& options, const LauncherPlace& place, const Machine& machine,
               Layout& layout) {
  TANDEM_ASSIGN_OR_RETURN(HostPort leader, FindRendezvous(options, place, machine.environment));
  const bool meets_here =
      leader.host.empty() || leader.host == kLoopback || leader.host == "localhost";
  // Unless the launcher says, all are here, or else each has a machine of its own.
  using Local = LauncherPlace::Local;
  const Local local = place.local.value_or(meets_here ? Local{place.rank, place.size} : Local());
  // Nothing is to be reached from other machines unless it has to be.
  const bool are_all_here = local.size >= place.size;
  if (are_all_here) {
    leader.host = kLoopback;
  }
  layout.listen = {are_all_here ? kLoopback : "", place.rank == 0 ? leader.port : uint16_t{0}};
  layout.pod = {.instance = "job " + place.job, .index = place.rank, .leader = leader};
  TANDEM_ASSIGN_OR_RETURN(layout.placements.emplace_back(),
                          PlaceLaunchedRank(layout.config.native(), place, local, machine));
  return {};
}

}  // namespace

Result<Layout> PlanLayout(const Options& options, const std::optional<LauncherPlace>& launcher,
                          const Machine& machine, const agent::RankMain& in_process) {
  TANDEM_ASSIGN_OR_RETURN(const uint32_t tp, ChooseTp(options, launcher));
  Layout layout = {.config = MakeConfig(options, tp, launcher ? 1 : tp * options.dp)};
  if (launcher) {
    TANDEM_RETURN_IF_ERROR(JoinJob(options, *launcher, machine, layout));
  } else {
    TANDEM_ASSIGN_OR_RETURN(
        layout.placements,
        agent::PlaceRanks(layout.config.native(), 0, machine.usable_cpus, machine.environment));
  }
  if (layout.placements.size() == 1) {
    layout.placements.front().in_process = in_process;
  }
  return layout;
}

}  // namespace tandem::offline
