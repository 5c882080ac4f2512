#include "agent/engine/vllm/vllm_engine.h"

#include <fmt/core.h>

#include "agent/engine/external/external_engine.h"
#include "agent/engine/external/shell.h"
#include "agent/engine/vllm/interface.h"
#include "agent/engine/vllm/session.h"
#include "agent/executor/placement.h"

namespace tandem::agent {
namespace {

class VllmDriver final : public Driver {
 public:
  explicit VllmDriver(const EngineOptions& options)
      : config_(options.config),
        vllm_(config_.vllm()),
        pod_(options.pod),
        host_(options.is_private ? "127.0.0.1" : pod_.ip) {}

  [[nodiscard]] Traits traits() const override {
    return {.name = "vLLM", .dp = vllm_.dp(), .slots = vllm_.dp() * vllm_.max_batch_size()};
  }

  [[nodiscard]] Status CheckInventory(const v1::PodInventory& /*pod*/) const override { return {}; }

  Result<std::vector<ServerPlan>> Prepare(const v1::Roster& roster) override {
    std::vector<ServerPlan> plans(1);
    ServerPlan& plan = plans.front();
    plan.ranks = Topology::Of(config_).Pod(pod_.index);
    plan.command.arguments = Arguments(roster.pods(0).pod_ip());
    TANDEM_ASSIGN_OR_RETURN(plan.command.environment, Variables());
    plan.command.scripts =
        ExistingFiles({vllm_.environment_scripts().begin(), vllm_.environment_scripts().end()});
    if (pod_.index == 0) {
      plan.check = vllm::MakeCheck(config_, Address(), in_flight_);
    }
    return plans;
  }

  Result<std::shared_ptr<Session>> Open(const v1::Roster& /*roster*/,
                                        const FaultHandler& fail) override {
    return vllm::OpenSession(
        {Address(), Topology::Of(config_).Pod(0), traits().slots, in_flight_, fail});
  }

  grpc::Service* service() override { return nullptr; }

 private:
  [[nodiscard]] HostPort Address() const { return {host_, static_cast<uint16_t>(vllm_.port())}; }

  [[nodiscard]] std::vector<std::string> Arguments(const std::string& leader_ip) const {
    const auto& command = vllm_.pods(pod_.index).command();
    std::vector<std::string> arguments(command.begin(), command.end());
    arguments.push_back("--kv-transfer-config=" + vllm_.kv_transfer_config());
    for (const std::string& flag : vllm_.leader_address_flags()) {
      arguments.push_back(fmt::format("{}={}", flag, leader_ip));
    }
    if (pod_.index == 0) {
      arguments.push_back("--host=" + host_);
      arguments.push_back(fmt::format("--port={}", vllm_.port()));
    }
    return arguments;
  }

  // The pod's own settings win, so that a user can choose another network.
  [[nodiscard]] Result<Environment> Variables() const {
    const Environment own = OwnEnvironment();
    Environment variables = {
        {"VLLM_ENGINE_READY_TIMEOUT_S", std::to_string(config_.startup_timeout_seconds())}};
    for (const std::string& name : vllm_.pod_address_variables()) {
      variables[name] = pod_.ip;
    }
    for (const std::string& name : vllm_.pod_interface_variables()) {
      if (!own.contains(name)) {
        TANDEM_ASSIGN_OR_RETURN(variables[name], vllm::InterfaceOf(pod_.ip));
      }
    }
    std::erase_if(variables, [&own](const auto& entry) { return own.contains(entry.first); });
    return variables;
  }

  const v1::AgentConfig& config_;
  const v1::VllmConfig& vllm_;
  const PodIdentity pod_;
  // Where the server takes requests. It checks no certificate, and only this agent calls it.
  const std::string host_;
  vllm::RequestCount in_flight_ = 0;
};

}  // namespace

Result<std::unique_ptr<Engine>> MakeVllmEngine(const EngineOptions& options) {
  return MakeExternalEngine(options, std::make_shared<VllmDriver>(options));
}

}  // namespace tandem::agent
