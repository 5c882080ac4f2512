#include "operator/cli/local/preflight.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <tuple>

#include "common/unique_fd.h"
#include "operator/api/engine.h"
#include "operator/api/rollout.h"

namespace tandem::cli {
namespace {

// These guard one machine against a manifest that was sized for a cluster.
constexpr int kMaxLocalInstances = 64;
constexpr int kMaxLocalRanks = 128;

// Whether any field differs from its default. That of the deadline depends on another field.
bool SetsRollout(const api::Spec& spec) {
  api::FieldErrors none;
  const nlohmann::json empty = nlohmann::json::object();
  const auto fields = [](const api::Rollout& rollout) {
    return std::tie(rollout.max_surge.value, rollout.max_surge.is_percent,
                    rollout.max_unavailable.value, rollout.partition.value, rollout.paused,
                    rollout.progress_deadline_seconds, rollout.refresh);
  };
  const api::Rollout usual = api::ReadRollout({empty, "", none}, spec.startup_timeout_seconds);
  return fields(spec.rollout) != fields(usual);
}

}  // namespace

Status CheckRunsLocally(const api::Spec& spec) {
  if (const api::EngineRules& engine = api::RulesOf(spec.engine); !engine.runs_locally) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("spec.scene: {} uses the {} engine, which runs only in a cluster; on "
                             "this machine use the scene cpu",
                             spec.scene, engine.name)};
  }
  if (spec.model.source == api::ModelSource::kClaim) {
    return Error{Code::kFailedPrecondition,
                 "spec.model.uri: a pvc:// claim exists only in a cluster; on this machine use "
                 "host:///FOLDER or hf://ORG/NAME"};
  }
  for (const api::Role role : api::kRoles) {
    if (api::PodsOf(spec, role).replicas == 0) {
      return Error{Code::kFailedPrecondition,
                   fmt::format("spec.{}.replicas: is 0, so nothing could be served; make it 1",
                               api::RoleName(role))};
    }
  }
  const int instances = spec.prefill.pods.replicas + spec.decode.pods.replicas;
  if (instances > kMaxLocalInstances) {
    return Error{Code::kOutOfRange,
                 fmt::format("prefill and decode have {} replicas together, and one machine runs "
                             "at most {}; lower them",
                             instances, kMaxLocalInstances)};
  }
  const int ranks = spec.prefill.pods.replicas * spec.prefill.layout.WorldSize() +
                    spec.decode.pods.replicas * spec.decode.layout.WorldSize();
  if (ranks > kMaxLocalRanks) {
    return Error{Code::kOutOfRange,
                 fmt::format("prefill and decode have {} ranks together, and one machine runs at "
                             "most {}; lower their replicas or parallelism",
                             ranks, kMaxLocalRanks)};
  }
  return {};
}

std::vector<std::string> IgnoredSettings(const api::Spec& spec) {
  std::vector<std::string> notes;
  const auto note = [&](bool is_set, std::string_view field, std::string_view instead) {
    if (is_set) {
      notes.push_back(fmt::format("spec.{} applies only in a cluster; {}", field, instead));
    }
  };
  note(!spec.image.empty(), "image", "using the programs beside tandem");
  note(!spec.model.token_secret_name.empty(), "model.tokenSecretName", "using HF_TOKEN, if set");
  note(!spec.model.cache_claim_name.empty(), "model.cacheClaimName", "using your own cache");
  note(spec.router.pods.replicas > 1, "router.replicas", "running one router");
  note(spec.router.service_port != api::Router().service_port, "router.service.port",
       "using --port");
  note(spec.network_policy.enabled, "networkPolicy", "listening only on 127.0.0.1");
  note(SetsRollout(spec), "rollout", "ignoring it");
  note(spec.placement.gang != api::Gang::kNone || !spec.placement.topology_key.empty(), "placement",
       "ignoring it");
  for (const api::Role role : api::kRoles) {
    note(!api::PodsOf(spec, role).pod_template.empty(),
         fmt::format("{}.template", api::RoleName(role)), "ignoring it");
  }
  return notes;
}

Status CheckPortIsFree(std::uint16_t port) {
  const std::string context = fmt::format("cannot listen on 127.0.0.1:{}", port);
  const UniqueFd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // Connections that linger from an earlier run do not count.
  const int enabled = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof enabled);
  const sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    Error error = ErrnoError(context);
    error.message += "; choose another port with --port";
    return error;
  }
  return {};
}

}  // namespace tandem::cli
