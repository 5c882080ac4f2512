#include "agent/engine/mindie/mindie_engine.h"

#include <fmt/core.h>

#include "agent/engine/external/external_engine.h"
#include "agent/engine/mindie/check.h"
#include "agent/engine/mindie/installation.h"
#include "agent/engine/mindie/offer_service.h"
#include "agent/engine/mindie/rank_table.h"
#include "agent/engine/mindie/secret_copies.h"
#include "agent/engine/mindie/session.h"
#include "common/files.h"
#include "common/scratch_folder.h"
#include "common/text.h"

namespace tandem::agent {
namespace {

using mindie::Credentials;
using mindie::Endpoint;
using mindie::Installation;
using mindie::Settings;

// The most that a ConfigMap holds.
constexpr size_t kMaxConfigBytes = 1 << 20;

class MindieDriver final : public Driver {
 public:
  MindieDriver(const EngineOptions& options, Settings settings, Installation installation,
               ScratchFolder folder)
      : config_(options.config),
        mindie_(config_.mindie()),
        pod_(options.pod),
        settings_(std::move(settings)),
        installation_(std::move(installation)),
        folder_(std::move(folder)),
        secrets_(mindie_, installation_.command.folder, pod_.ip, options.registry),
        offers_(config_, pod_.instance) {}

  [[nodiscard]] Traits traits() const override {
    return {.name = std::string(mindie::kName),
            .dp = settings_.dp,
            .slots = settings_.dp * settings_.max_batch_size,
            .needs_chips = true};
  }

  [[nodiscard]] Status CheckInventory(const v1::PodInventory& pod) const override {
    return mindie::CheckChips(pod, mindie_.super_pods());
  }

  Result<std::vector<ServerPlan>> Prepare(const v1::Roster& roster) override {
    TANDEM_RETURN_IF_ERROR(secrets_.Refresh());
    TANDEM_ASSIGN_OR_RETURN(const Credentials credentials, LoadCredentials());
    const std::string table = folder_.PathOf("hccl.json");
    TANDEM_RETURN_IF_ERROR(
        mindie::WritePrivateFile(table, mindie::FormatRankTable(roster, mindie_.super_pods())));

    std::vector<ServerPlan> plans;
    for (uint32_t server = 0; server < mindie_.servers_per_pod(); ++server) {
      const std::string config_file = folder_.PathOf(fmt::format("config{}.json", server));
      TANDEM_RETURN_IF_ERROR(mindie::WritePrivateFile(config_file, settings_.ConfigOf(server)));
      const Endpoint endpoint = EndpointOf(roster, pod_.index, server, credentials);
      plans.push_back({endpoint.ranks, CommandOf(config_file, table),
                       SpeaksHttp(pod_.index) ? mindie::MakeCheck(endpoint) : nullptr});
    }
    return plans;
  }

  bool HasStaleCertificates() override { return secrets_.AreStale(); }

  Result<std::shared_ptr<Session>> Open(const v1::Roster& roster,
                                        const FaultHandler& fail) override {
    TANDEM_ASSIGN_OR_RETURN(const Credentials credentials, LoadCredentials());
    std::vector<Endpoint> servers;
    for (uint32_t pod = 0; pod < mindie_.pods() && SpeaksHttp(pod); ++pod) {
      for (uint32_t server = 0; server < mindie_.servers_per_pod(); ++server) {
        servers.push_back(EndpointOf(roster, pod, server, credentials));
      }
    }
    return mindie::OpenSession(
        {.config = config_,
         .settings = settings_,
         .roster = roster,
         .servers = servers,
         .peer_names = pod_.peers,
         .publish = [this](const v1::Offer& offer) { offers_.Publish(offer); },
         .fail = fail});
  }

  grpc::Service* service() override { return &offers_; }

 private:
  [[nodiscard]] bool SpeaksHttp(uint32_t pod) const { return settings_.distributed || pod == 0; }

  [[nodiscard]] Result<Credentials> LoadCredentials() const {
    return Credentials::Load(settings_, installation_.command.folder);
  }

  [[nodiscard]] Endpoint EndpointOf(const v1::Roster& roster, uint32_t pod, uint32_t server,
                                    const Credentials& credentials) const {
    const uint32_t ranks = mindie_.ranks_per_pod() / mindie_.servers_per_pod();
    return Endpoint::At({pod * mindie_.ranks_per_pod() + server * ranks, ranks},
                        roster.pods(pod).pod_ip(), settings_.PortsOf(server), credentials);
  }

  [[nodiscard]] ServerCommand CommandOf(const std::string& config_file,
                                        const std::string& table) const {
    ServerCommand command = installation_.command;
    command.arguments.insert(command.arguments.end(), {"--config-file", config_file});
    command.environment.insert({
        {"MIES_CONTAINER_IP", pod_.ip},
        {"MIES_CONTAINER_MANAGEMENT_IP", pod_.ip},
        // The server, its Python side and HCCL each have a name for it.
        {"RANK_TABLE_FILE", table},
        {"RANKTABLEFILE", table},
        {"MIES_RANKTABLEFILE", table},
        // Progress is read from the metrics, which are off by default.
        {"MIES_SERVICE_MONITOR_MODE", "1"},
        // The server forks after it has started gRPC.
        {"GRPC_POLL_STRATEGY", "poll"},
    });
    return command;
  }

  const v1::AgentConfig& config_;
  const v1::MindieConfig& mindie_;
  const PodIdentity pod_;
  const Settings settings_;
  const Installation installation_;
  const ScratchFolder folder_;
  mindie::SecretCopies secrets_;
  mindie::OfferService offers_;
};

Result<Settings> LoadSettings(const v1::AgentConfig& config) {
  const std::string& file = config.mindie().server_config_file();
  TANDEM_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(file, kMaxConfigBytes));
  const Result<std::string> text = DecodeText(bytes);
  Result<Settings> settings = text.ok() ? Settings::Parse(*text, config) : text.error();
  return settings.ok() ? std::move(settings) : settings.error().Within(file);
}

}  // namespace

Result<std::unique_ptr<Engine>> MakeMindieEngine(const EngineOptions& options) {
  if (options.pod.index == 0 && options.pod.peers.empty()) {
    return Error{Code::kInvalidArgument, "MindIE's leader needs --peers HOST:PORT"};
  }
  TANDEM_ASSIGN_OR_RETURN(Settings settings, LoadSettings(options.config));
  TANDEM_ASSIGN_OR_RETURN(Installation installation, Installation::Find(OwnEnvironment()));
  TANDEM_ASSIGN_OR_RETURN(ScratchFolder folder, ScratchFolder::Create("tandem-mindie"));
  return MakeExternalEngine(
      options, std::make_shared<MindieDriver>(options, std::move(settings), std::move(installation),
                                              std::move(folder)));
}

}  // namespace tandem::agent
