#pragma once

#include <string>
#include <string_view>

#include "agent/executor/topology.h"
#include "common/http/client.h"
#include "proto/peers.pb.h"

namespace tandem::agent::mindie {

inline constexpr std::string_view kName = "MindIE";

struct Ports {
  uint16_t inference = 0;
  uint16_t management = 0;
  uint16_t metrics = 0;
  uint16_t inter_comm = 0;
};

// What the agent needs of a role's config.json.
struct Settings {
  static Result<Settings> Parse(std::string_view text, const v1::AgentConfig& config);

  // Those of a pod's server of this number.
  [[nodiscard]] Ports PortsOf(uint32_t server) const;
  // That server's config.json.
  [[nodiscard]] std::string ConfigOf(uint32_t server) const;
  [[nodiscard]] v1::Offer OfferOf(const v1::Roster& roster) const;

  std::string text;
  std::string model_name;
  // Each data-parallel rank is a server of its own. Otherwise each pod has one, and the leader's
  // speaks for all.
  bool distributed = false;
  uint32_t dp = 1;
  uint32_t sp = 1;
  uint32_t cp = 1;
  // For each data-parallel rank.
  uint32_t max_batch_size = 1;
  // Unless it is distributed.
  Ports ports;
};

// The agent shows each port that port's own certificate. All are null without HTTPS.
struct Credentials {
  // Reads the files that the settings name, under MindIE's install folder.
  static Result<Credentials> Load(const Settings& settings, const std::string& install_folder);

  std::shared_ptr<http::ClientTls> inference;
  std::shared_ptr<http::ClientTls> management;
  std::shared_ptr<http::ClientTls> metrics;
};

// A server that speaks HTTP.
struct Endpoint {
  static Endpoint At(RankRange ranks, const std::string& ip, const Ports& ports,
                     const Credentials& credentials);

  // Those that it runs itself.
  RankRange ranks;
  http::Target inference;
  http::Target management;
  http::Target metrics;
  uint16_t inter_comm_port = 0;
};

}  // namespace tandem::agent::mindie
