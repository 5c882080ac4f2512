#include "operator/reconcile/generations.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/tls/identity.h"
#include "common/tls/issuer.h"
#include "operator/kube/base64.h"
#include "operator/kube/fields.h"
#include "operator/plan/certificates.h"
#include "operator/render/secrets.h"

namespace tandem::reconcile {
namespace {

using nlohmann::json;
using plan::kRenewalPeriod;
using tls::kAuthoritiesFile;
using tls::SecretFiles;

constexpr std::string_view kNextPrefix = "next-";

// The files whose keys start with `prefix`, without it.
SecretFiles FilesOf(const json& secret, std::string_view prefix) {
  SecretFiles files;
  const json& data = kube::At(secret, {"data"});
  for (const auto& file : data.items()) {
    if (file.key().starts_with(prefix)) {
      files[file.key().substr(prefix.size())] =
          kube::DecodeBase64(kube::TextAt(data, {file.key()})).value_or("");
    }
  }
  return files;
}

// Empty if there is none. A bundle starts with its current generation's.
std::string CurrentAuthority(const json& secret) {
  const auto bundle = tls::ParseCertificates(FilesOf(secret, "")[kAuthoritiesFile]);
  return bundle.ok() ? tls::ToPem(*bundle->front()) : "";
}

// It must outlast its turn as the current one.
bool CanTakeOver(const SecretFiles& next, tls::KeyKind kind, tls::Date now) {
  return tls::Identity::ReadForPeers(next, now + kRenewalPeriod).ok() &&
         (kind != tls::KeyKind::kRsa || next.contains(tls::kAuthorityKeyFile));
}

void AddFiles(const SecretFiles& files, std::string_view prefix, tls::KeyKind kind, json& data) {
  for (const auto& [name, content] : files) {
    // Only MindIE's agents sign anything later.
    if (name != tls::kAuthorityKeyFile || kind == tls::KeyKind::kRsa) {
      data[std::string(prefix) + name] = kube::EncodeBase64(content);
    }
  }
}

}  // namespace

Result<json> NextGeneration(const json& secret, tls::Date now) {
  const json& metadata = kube::At(secret, {"metadata"});
  const bool is_rsa = kube::TextAt(metadata, {"annotations", render::kKeyKindAnnotation}) == "rsa";
  // A generation waits for one period and serves for one. The rest is for an operator that is away.
  const tls::Order order = {
      .name = fmt::format("{}.{}.pods.tandem", kube::MetaOf(secret).controller.name,
                          kube::TextAt(metadata, {"namespace"})),
      .key_kind = is_rsa ? tls::KeyKind::kRsa : tls::KeyKind::kEcdsa,
      .now = now,
      .expiry = now + 3 * kRenewalPeriod};

  SecretFiles current = FilesOf(secret, kNextPrefix);
  if (!CanTakeOver(current, order.key_kind, now)) {
    tls::Order without_wait = order;
    without_wait.expiry -= kRenewalPeriod;
    TANDEM_ASSIGN_OR_RETURN(current, tls::Issue(without_wait));
  }
  TANDEM_ASSIGN_OR_RETURN(const SecretFiles next, tls::Issue(order));
  current[kAuthoritiesFile] += next.at(kAuthoritiesFile) + CurrentAuthority(secret);
  json data;
  AddFiles(current, "", order.key_kind, data);
  AddFiles(next, kNextPrefix, order.key_kind, data);
  return data;
}

}  // namespace tandem::reconcile
