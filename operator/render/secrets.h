#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "operator/api/types.h"

// The Secrets that Tandem's own programs read, and the flags that point to them.
namespace tandem::render {

// On the issued Secret: "ecdsa" or "rsa".
inline constexpr const char* kKeyKindAnnotation = "serving.tandem.dev/key-kind";

inline constexpr std::string_view kTlsFolderFlag = "--tls-folder=";
inline constexpr std::string_view kHttpsFolderFlag = "--https-folder=";
inline constexpr std::string_view kApiKeysFolderFlag = "--api-keys-folder=";

struct MountedSecret {
  std::string_view folder_name;
  std::string secret_name;
  // Empty for all that it has.
  std::vector<const char*> files;

  [[nodiscard]] std::string MountPath() const;
};

// Does nothing if the pod has that folder already.
void MountSecret(const MountedSecret& secret, nlohmann::json& pod_spec, nlohmann::json& container);

// That for traffic between pods. Empty without mutual TLS.
std::string PodSecretName(const api::Tls& tls);

// Without its data. Null unless the operator is to issue the pods' certificates.
nlohmann::json IssuedSecret(const api::PDDeployment& deployment);

// Each mounts what the spec asks for, and adds the flags to the container's command.
void MountPodCertificates(const api::Tls& settings, nlohmann::json& pod_spec,
                          nlohmann::json& container);
void MountClientSecrets(const api::Spec& spec, nlohmann::json& pod_spec, nlohmann::json& router);

}  // namespace tandem::render
