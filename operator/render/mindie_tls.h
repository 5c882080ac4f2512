#pragma once

#include <nlohmann/json_fwd.hpp>

#include "operator/api/types.h"

// MindIE's TLS, in each of the places that must agree on it. All of it follows from spec.tls alone.
namespace tandem::render {

// Writes every switch and path of a config.json. Those of a channel that is off are empty.
void AddTlsSettings(const api::Tls& tls, nlohmann::json& config);

// deploy_config.tls_config of a user_config.json.
nlohmann::json UserTlsConfig(const api::Spec& spec);

// Mounts the Secrets that a server reads.
void MountTlsSecrets(const api::Tls& tls, nlohmann::json& pod_spec, nlohmann::json& container);

// For each of those mounts, a tandem.v1.SecretFolder.
nlohmann::json TlsFolders(const api::Tls& tls);

}  // namespace tandem::render
