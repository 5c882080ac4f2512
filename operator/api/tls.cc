#include "operator/api/tls.h"

#include <fmt/core.h>

#include "operator/api/names.h"

namespace tandem::api {
namespace {

std::string ReadSecretName(Fields& channel, bool is_present) {
  if (is_present) {
    channel.Require("secretName", "name the Secret that holds the files");
  }
  const auto name = channel.Text("secretName", 253);
  if (name && !IsDnsSubdomain(*name)) {
    channel.Fail("secretName",
                 Quote(*name) + " is not a Secret's name; use lower-case letters, digits and '-'");
  }
  return name.value_or("");
}

void RefuseAll(Fields& fields, const Tls& tls, std::string_view engine) {
  const std::string cause = fmt::format("the {} engine has no TLS yet", engine);
  if (tls.mutual) {
    fields.Fail("mode", cause + ", so traffic would stay in the clear; remove it or use Disabled");
  }
  for (const auto& entry : tls.secrets) {
    fields.Fail(entry.first, cause + "; remove it");
  }
  if (!tls.kmc_secret_name.empty()) {
    fields.Fail("kmc", cause + "; remove it");
  }
}

}  // namespace

Tls ReadTls(Fields fields, const EngineRules* engine) {
  const bool has_tls = engine == nullptr || engine->has_tls;
  const auto mode = fields.Choice("mode", {"Mutual", "Disabled"});
  Tls tls = {.mutual = mode ? *mode == "Mutual" : has_tls};
  for (const TlsChannel& channel : kTlsChannels) {
    Fields settings = fields.Object(channel.key);
    const TlsSecret secret = {ReadSecretName(settings, fields.Has(channel.key)),
                              settings.Boolean("crl").value_or(false)};
    settings.RefuseUnknown();
    if (!secret.name.empty()) {
      tls.secrets.emplace(channel.key, secret);
    }
  }
  Fields kmc = fields.Object("kmc");
  tls.kmc_secret_name = ReadSecretName(kmc, fields.Has("kmc"));
  kmc.RefuseUnknown();
  fields.RefuseUnknown();
  if (!has_tls) {
    RefuseAll(fields, tls, engine->name);
  }
  return tls;
}

}  // namespace tandem::api
