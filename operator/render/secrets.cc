#include "operator/render/secrets.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/tls/secret_files.h"
#include "operator/api/engine.h"
#include "operator/api/volumes.h"
#include "operator/render/object.h"
#include "operator/render/pod_parts.h"

namespace tandem::render {
namespace {

using nlohmann::json;

// The files are root's. An fsGroup would let our user read them too, but the kubelet would then
// change the owner of every file on the weights' volume.
constexpr int kAnyoneMayRead = 0444;

void MountFor(std::string_view flag, const MountedSecret& secret, json& pod_spec, json& container) {
  MountSecret(secret, pod_spec, container);
  container["command"].push_back(std::string(flag) + secret.MountPath());
}

}  // namespace

std::string MountedSecret::MountPath() const {
  return fmt::format("{}/{}", api::kSecretsFolder, folder_name);
}

void MountSecret(const MountedSecret& secret, json& pod_spec, json& container) {
  const std::string volume = fmt::format("{}{}", api::kSecretVolumePrefix, secret.folder_name);
  const json& volumes = pod_spec["volumes"];
  const auto is_it = [&](const json& other) { return other.at("name") == volume; };
  if (std::any_of(volumes.begin(), volumes.end(), is_it)) {
    return;
  }
  json source = {{"secretName", secret.secret_name}, {"defaultMode", kAnyoneMayRead}};
  // With the keys listed, the kubelet names one that the Secret lacks.
  for (const char* file : secret.files) {
    source["items"].push_back({{"key", file}, {"path", file}});
  }
  AddVolume(pod_spec, volume, "secret", source);
  Mount(container, volume, secret.MountPath(), Access::kRead);
}

std::string PodSecretName(const api::Tls& tls) {
  return tls.mutual ? tls.secrets.at("management").name : "";
}

json IssuedSecret(const api::PDDeployment& deployment) {
  const api::Spec& spec = deployment.spec;
  if (!spec.tls.mutual || !spec.tls.secrets.at("management").is_issued) {
    return nullptr;
  }
  json secret = OwnedObject(deployment, "Secret");
  secret["metadata"]["name"] = PodSecretName(spec.tls);
  secret["metadata"]["annotations"][kKeyKindAnnotation] =
      api::RulesOf(spec.engine).reads_certificates ? "rsa" : "ecdsa";
  return secret;
}

void MountPodCertificates(const api::Tls& settings, json& pod_spec, json& container) {
  if (!settings.mutual) {
    return;
  }
  const api::TlsSecret& source = settings.secrets.at("management");
  MountedSecret secret = {
      "management", source.name, {tls::kAuthoritiesFile, tls::kCertificateFile, tls::kKeyFile}};
  if (source.has_crl) {
    secret.files.push_back(tls::kRevocationsFile);
  }
  MountFor(kTlsFolderFlag, secret, pod_spec, container);
}

void MountClientSecrets(const api::Spec& spec, json& pod_spec, json& router) {
  if (const auto infer = spec.tls.secrets.find("infer"); infer != spec.tls.secrets.end()) {
    MountFor(kHttpsFolderFlag,
             {"infer", infer->second.name, {tls::kCertificateFile, tls::kKeyFile}}, pod_spec,
             router);
  }
  if (const std::string& keys = spec.router.api_key_secret_name; !keys.empty()) {
    MountFor(kApiKeysFolderFlag, {"api-keys", keys, {}}, pod_spec, router);
  }
}

}  // namespace tandem::render
