#include "operator/api/tls.h"

#include <fmt/core.h>

#include "operator/api/names.h"

namespace tandem::api {
namespace {

std::string ReadChannelSecret(Fields& channel, bool is_present) {
  if (is_present) {
    channel.Require("secretName", "name the Secret that holds the files");
  }
  return ReadSecretName(channel, "secretName");
}

void RefuseMindieChannels(Fields& fields, const Tls& tls, std::string_view engine) {
  const std::string cause =
      fmt::format("concerns only MindIE's servers, and this is the {} engine; remove it", engine);
  for (const auto& [key, secret] : tls.secrets) {
    if (key != "management" && key != "infer") {
      fields.Fail(key, cause);
    } else if (key == "infer" && secret.has_crl) {
      fields.Object("infer").Fail("crl", cause);
    }
  }
  if (!tls.kmc_secret_name.empty()) {
    fields.Fail("kmc", cause);
  }
  if (fields.Has("serverLinks")) {
    fields.Fail("serverLinks", cause);
  }
}

}  // namespace

std::string ReadSecretName(Fields& fields, std::string_view key) {
  const auto name = fields.Text(key, 253);
  if (name && !IsDnsSubdomain(*name)) {
    fields.Fail(key,
                Quote(*name) + " is not a Secret's name; use lower-case letters, digits and '-'");
  }
  return name.value_or("");
}

Tls ReadTls(Fields fields, const std::string& name, const EngineRules* engine, FieldErrors& notes) {
  Tls tls = {.mutual = fields.Choice("mode", {"Mutual", "Disabled"}) != "Disabled"};
  tls.guards_server_links = fields.Choice("serverLinks", {"Mutual", "Disabled"}) != "Disabled";
  for (const TlsChannel& channel : kTlsChannels) {
    Fields settings = fields.Object(channel.key);
    const TlsSecret secret = {ReadChannelSecret(settings, fields.Has(channel.key)),
                              settings.Boolean("crl").value_or(false)};
    settings.RefuseUnknown();
    if (!secret.name.empty()) {
      tls.secrets.emplace(channel.key, secret);
    }
  }
  Fields kmc = fields.Object("kmc");
  tls.kmc_secret_name = ReadChannelSecret(kmc, fields.Has("kmc"));
  kmc.RefuseUnknown();
  fields.RefuseUnknown();
  const bool reads_certificates = engine == nullptr || engine->reads_certificates;
  if (!reads_certificates) {
    RefuseMindieChannels(fields, tls, engine->name);
  }
  if (tls.mutual) {
    // A Secret for each kind of key, since pods of two engines may overlap in a rollout.
    const std::string issued = name + (reads_certificates ? "-pod-tls-rsa" : "-pod-tls");
    tls.secrets.emplace("management", TlsSecret{.name = issued, .is_issued = true});
  } else if (tls.secrets.erase("management") > 0) {
    notes.push_back({fields.PathOf("management"), "is unused while spec.tls.mode is Disabled"});
  }
  return tls;
}

}  // namespace tandem::api
