#include "agent/engine/mindie/settings.h"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

namespace tandem::agent::mindie {
namespace {

using nlohmann::json;

// As MindIE's own scripts number them.
constexpr uint16_t kFirstDistributedPort = 10000;
constexpr uint16_t kPortsOfServer = 4;

Settings Read(const json& config) {
  const json& server = config.at("ServerConfig");
  const json& backend = config.at("BackendConfig");
  const json& model = backend.at("ModelDeployConfig").at("ModelConfig").at(0);
  return {.text = config.dump(),
          .model_name = model.at("modelName"),
          .distributed = server.at("distDPServerEnabled"),
          .dp = model.at("dp"),
          .sp = model.at("sp"),
          .cp = model.at("cp"),
          .max_batch_size = backend.at("ScheduleConfig").at("maxBatchSize"),
          .ports = {server.at("port"), server.at("managementPort"), server.at("metricsPort"),
                    server.at("interCommPort")}};
}

Error Unusable(const json::exception& failure) {
  return {Code::kInvalidArgument,
          fmt::format("it is no config.json for MindIE: {}", failure.what())};
}

}  // namespace

Result<Settings> Settings::Parse(std::string_view text, const v1::AgentConfig& config) {
  Settings settings;
  try {
    settings = Read(json::parse(text));
  } catch (const json::exception& failure) {
    return Unusable(failure);
  }
  const Topology topology = Topology::Of(config);
  const uint32_t servers = config.mindie().servers_per_pod();
  const bool fits =
      settings.dp > 0 && topology.all().count % settings.dp == 0 &&
      (settings.distributed ? servers * topology.pods() == settings.dp : servers == 1);
  if (!fits) {
    return Error{Code::kInvalidArgument,
                 fmt::format("its dp of {} does not fit {} pods with {} ranks and {} servers each",
                             settings.dp, topology.pods(), topology.ranks_per_pod, servers)};
  }
  return settings;
}

Ports Settings::PortsOf(uint32_t server) const {
  const auto port = [server](uint32_t offset) {
    return static_cast<uint16_t>(kFirstDistributedPort + server * kPortsOfServer + offset);
  };
  return distributed ? Ports{port(0), port(1), port(2), port(3)} : ports;
}

std::string Settings::ConfigOf(uint32_t server) const {
  const Ports own = PortsOf(server);
  json config = json::parse(text);
  config["ServerConfig"].update({{"port", own.inference},
                                 {"managementPort", own.management},
                                 {"metricsPort", own.metrics},
                                 {"interCommPort", own.inter_comm}});
  return config.dump(2);
}

v1::Offer Settings::OfferOf(const v1::Roster& roster) const {
  v1::Offer offer;
  *offer.mutable_roster() = roster;
  offer.set_dp(dp);
  offer.set_sp(sp);
  offer.set_cp(cp);
  offer.set_distributed(distributed);
  return offer;
}

Result<Credentials> Credentials::Load(const Settings& settings, const std::string& install_folder) {
  const json server = json::parse(settings.text).at("ServerConfig");
  const std::filesystem::path root = install_folder;
  const auto load = [&](const std::string& prefix) {
    const auto path = [&](const char* key) {
      return root / server.at(prefix + key).get<std::string>();
    };
    const std::string authority = server.at(prefix + "CaFile").at(0);
    return http::LoadClientTls(
        {root / server.at("tlsCaPath").get<std::string>() / authority, path("Cert"), path("Pk")});
  };
  Credentials credentials;
  try {
    if (server.value("httpsEnabled", false)) {
      TANDEM_ASSIGN_OR_RETURN(credentials.inference, load("tls"));
      TANDEM_ASSIGN_OR_RETURN(credentials.management, load("managementTls"));
      TANDEM_ASSIGN_OR_RETURN(credentials.metrics, load("metricsTls"));
    }
  } catch (const json::exception& failure) {
    return Unusable(failure);
  }
  return credentials;
}

Endpoint Endpoint::At(RankRange ranks, const std::string& ip, const Ports& ports,
                      const Credentials& credentials) {
  return {.ranks = ranks,
          .inference = {{ip, ports.inference}, credentials.inference},
          .management = {{ip, ports.management}, credentials.management},
          .metrics = {{ip, ports.metrics}, credentials.metrics},
          .inter_comm_port = ports.inter_comm};
}

}  // namespace tandem::agent::mindie
