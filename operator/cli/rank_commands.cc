// The commands of commands.h that are carried out by running ranks.

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/exit_code.h"
#include "operator/api/engine.h"
#include "operator/cli/commands.h"
#include "operator/cli/ranks/errand.h"
#include "operator/cli/ranks/trace_file.h"
#include "operator/cli/status/report_text.h"
#include "operator/cli/target.h"

namespace tandem::cli {
namespace {

using nlohmann::json;

// For ranks to answer a call. They do so between steps.
constexpr Duration kAnswerTimeout = std::chrono::minutes(2);

// A deployment whose ranks can take commands.
struct Addressee {
  std::unique_ptr<Source> source;
  DeploymentReport deployment;
};

Status CheckEngine(const DeploymentReport& deployment, std::string_view verb) {
  for (const InstanceReport& instance : deployment.instances) {
    for (const api::EngineRules& rules : api::AllEngines()) {
      if (instance.leader && instance.leader->engine == rules.name && !rules.has_own_ranks) {
        return Error{Code::kFailedPrecondition,
                     fmt::format("{} runs on the {} engine, which starts its ranks itself and "
                                 "takes no {} command; only the native engine does",
                                 deployment.name, rules.name, verb)};
      }
    }
  }
  return {};
}

Result<Addressee> FindAddressee(const Target& target, std::string_view verb) {
  if (target.name.empty()) {
    return Error{Code::kInvalidArgument, "the name is empty"};
  }
  TANDEM_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, OpenTarget(target));
  TANDEM_ASSIGN_OR_RETURN(Reports reports, source->Gather(target.name));
  if (reports.size() != 1) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("{} runs of tandem up are called {}; give each its own name or "
                             "namespace",
                             reports.size(), target.name)};
  }
  TANDEM_RETURN_IF_ERROR(CheckEngine(reports.front(), verb));
  if (reports.front().instances.empty()) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("{0} has no instances; see tandem status {0}", target.name)};
  }
  return Addressee{std::move(source), std::move(reports.front())};
}

std::vector<Errand> CommandAll(const Addressee& addressee, const json& command, Duration timeout) {
  std::vector<Errand> errands;
  errands.reserve(addressee.deployment.instances.size());
  for (const InstanceReport& instance : addressee.deployment.instances) {
    errands.emplace_back(*addressee.source, addressee.deployment, instance, command, timeout);
  }
  AwaitErrands(errands);
  return errands;
}

int PrintOutcomes(const std::vector<Errand>& errands) {
  std::string text;
  for (const Errand& errand : errands) {
    text += errand.Describe();
  }
  const bool printed = Print(text) == kExitOk;
  return printed && std::ranges::all_of(errands, &Errand::succeeded) ? kExitOk : kExitFailure;
}

Result<v1::Trace> FetchTrace(Source& source, const Errand& errand) {
  TANDEM_ASSIGN_OR_RETURN(
      const std::string bytes,
      source.ReadPage(errand.instance().pods.front(),
                      {api::kAgentTracePath, api::kMaxAgentTraceBytes, kAnswerTimeout}));
  v1::Trace trace;
  if (!trace.ParseFromString(bytes) || trace.command() != errand.id()) {
    return Error{Code::kDataLoss, "a later profile or a restart has taken its place"};
  }
  return trace;
}

// Returns the exit code. One instance's failure costs only its own trace.
int CollectTraces(Source& source, const std::vector<Errand>& errands, TraceFile& file) {
  int exit_code = kExitOk;
  for (const Errand& errand : errands) {
    const std::optional<Errand::Outcomes>& outcomes = errand.outcomes();
    if (!outcomes || !outcomes->ok()) {
      continue;
    }
    const std::string& name = errand.instance().name;
    const Result<v1::Trace> trace = FetchTrace(source, errand);
    if (!trace.ok()) {
      exit_code = Refuse(trace.error().Within("cannot fetch the trace of " + name));
      continue;
    }
    file.Add(name, *trace);
    for (const std::string& sentence : NameStragglers(*trace)) {
      Print(PrintableLine(fmt::format("{}: {}", name, sentence)));
    }
  }
  return exit_code;
}

// Whether another instance takes its requests meanwhile. It fails if one should and cannot.
Result<bool> HasStandIn(const InstanceReport& instance, const DeploymentReport& deployment) {
  if (StateOf(instance) != "Ready" || !instance.leader) {
    return Error{Code::kFailedPrecondition, fmt::format("it is {}", StateOf(instance))};
  }
  std::string absent;
  for (const InstanceReport& other : deployment.instances) {
    if (other.name == instance.name || other.role != instance.role ||
        (other.leader && other.leader->revision != instance.leader->revision)) {
      continue;
    }
    if (Serves(other)) {
      return true;
    }
    absent = fmt::format("{} is {}", other.name, StateOf(other));
  }
  if (!absent.empty()) {
    return Error{Code::kFailedPrecondition, absent + ", so none would serve in its place"};
  }
  return std::ranges::any_of(instance.leader->ranks, &api::RankStatus::dp_rank);
}

// It looks afresh, since the instances before this one may have taken long.
Result<int> ReloadInstance(Source& source, const std::string& deployment_name,
                           const std::string& name, Duration timeout) {
  TANDEM_ASSIGN_OR_RETURN(const Reports reports, source.Gather(deployment_name));
  const DeploymentReport& deployment = reports.front();
  const auto instance = std::ranges::find(deployment.instances, name, &InstanceReport::name);
  if (instance == deployment.instances.end()) {
    return Print(PrintableLine(name + ": has gone meanwhile"));
  }
  TANDEM_ASSIGN_OR_RETURN(const bool has_stand_in, HasStandIn(*instance, deployment));
  if (!has_stand_in) {
    Print(PrintableLine(
        fmt::format("{} is the only {}, so requests wait while it loads", name, instance->role)));
  }
  std::vector<Errand> errands;
  errands.emplace_back(source, deployment, *instance, json{{"verb", "reload"}}, timeout);
  AwaitErrands(errands);
  return PrintOutcomes(errands);
}

}  // namespace

int Reload(const Target& target, int timeout_seconds) {
  const Result<Addressee> addressee = FindAddressee(target, "reload");
  if (!addressee.ok()) {
    return Refuse(addressee.error());
  }
  // What keeps one instance from loading would likely take the next one down too.
  int exit_code = kExitOk;
  for (const InstanceReport& instance : addressee->deployment.instances) {
    if (exit_code != kExitOk) {
      Print(PrintableLine(instance.name + ": left as it is, after the failure above"));
      continue;
    }
    const Result<int> reloaded = ReloadInstance(*addressee->source, target.name, instance.name,
                                                std::chrono::seconds(timeout_seconds));
    exit_code = reloaded.ok() ? *reloaded : kExitFailure;
    if (!reloaded.ok()) {
      Print(PrintableLine(
          fmt::format("{}: FAILED: not reloaded: {}", instance.name, reloaded.error().message)));
    }
  }
  return exit_code;
}

int Profile(const Target& target, const ProfileOptions& options) {
  const Result<Addressee> addressee = FindAddressee(target, "profile");
  if (!addressee.ok()) {
    return Refuse(addressee.error());
  }
  const std::string path = options.output.value_or(target.name + "-trace.json");
  TraceFile file(path);
  if (const Status opened = file.Open(); !opened.ok()) {
    return Refuse(opened.error());
  }
  const std::vector<Errand> errands =
      CommandAll(*addressee, {{"verb", "profile"}, {"seconds", options.seconds}}, kAnswerTimeout);
  const int recorded = PrintOutcomes(errands);
  const int collected = CollectTraces(*addressee->source, errands, file);
  if (file.empty()) {
    return Refuse({Code::kUnavailable, "no instance has given a trace, so none is saved"});
  }
  if (const Status saved = file.Finish(); !saved.ok()) {
    return Refuse(saved.error());
  }
  const int printed = Print(PrintableLine(fmt::format("Saved {}; open it in Perfetto", path)));
  return std::max({recorded, collected, printed});
}

int SetLogLevel(const Target& target, const std::string& level) {
  const Result<Addressee> addressee = FindAddressee(target, "log-level");
  if (!addressee.ok()) {
    return Refuse(addressee.error());
  }
  return PrintOutcomes(
      CommandAll(*addressee, {{"verb", "log-level"}, {"level", level}}, kAnswerTimeout));
}

}  // namespace tandem::cli
