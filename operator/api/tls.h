#pragma once

#include <array>
#include <string_view>

#include "operator/api/engine.h"
#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

struct TlsChannel {
  // In spec.tls.
  std::string_view key;
  // In MindIE's user_config.json.
  std::string_view mindie_name;
  // Whether prefill and decode use it. The others concern MindIE's own controller.
  bool in_servers;
};

inline constexpr std::array kTlsChannels = {
    TlsChannel{"management", "management", true},   TlsChannel{"infer", "infer", true},
    TlsChannel{"metrics", "metrics", true},         TlsChannel{"cluster", "cluster", false},
    TlsChannel{"etcdServer", "etcd_server", false}, TlsChannel{"ccae", "ccae", false},
};

// Reads spec.tls of the deployment `name`. `engine` is null if it is not known.
Tls ReadTls(Fields fields, const std::string& name, const EngineRules* engine, FieldErrors& notes);

// Empty if the field is absent.
std::string ReadSecretName(Fields& fields, std::string_view key);

}  // namespace tandem::api
