#include "operator/cli/import_tls.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "operator/api/tls.h"

namespace tandem::cli {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxPath = 4096;

std::string PathAt(api::Fields& fields, std::string_view key) {
  return fields.Text(key, kMaxPath).value_or("");
}

// Each file is the Secret's key and the path that the user's file gives.
std::string Recipe(const std::string& secret,
                   const std::vector<std::pair<std::string_view, std::string>>& files) {
  std::vector<std::string> parts;
  for (const auto& [key, path] : files) {
    if (!path.empty()) {
      parts.push_back(fmt::format("{} from {}", key, json(path).dump()));
    }
  }
  return fmt::format("files are not carried; create the Secret {} with {}", secret,
                     fmt::join(parts, ", "));
}

json ImportChannel(api::Fields items, const std::string& secret, bool has_kmc,
                   api::FieldErrors& notes) {
  const std::string password = PathAt(items, "tls_passwd");
  const std::string crl = PathAt(items, "tls_crl");
  std::string note = Recipe(secret, {{"ca.crt", PathAt(items, "ca_cert")},
                                     {"tls.crt", PathAt(items, "tls_cert")},
                                     {"tls.key", PathAt(items, "tls_key")},
                                     {"tls.passwd", has_kmc ? password : ""},
                                     {"ca.crl", crl}});
  if (!has_kmc && !password.empty()) {
    note += "; with no KMC key stores tls_passwd is not carried, so decrypt the key";
  }
  if (items.Has("kmc_ksf_master")) {
    note += "; its own key stores are not carried, since all channels share spec.tls.kmc";
  }
  notes.push_back({"", note});
  json channel = {{"secretName", secret}};
  if (!crl.empty()) {
    channel["crl"] = true;
  }
  return channel;
}

}  // namespace

json ImportTls(api::Fields config, const std::string& name, const api::Scene& scene,
               api::FieldErrors& notes) {
  const auto all = config.Boolean("tls_enable");
  const std::string master = PathAt(config, "kmc_ksf_master");
  std::vector<std::string> read = {"tls_enable", "kmc_ksf_master", "kmc_ksf_standby"};
  json tls = json::object();
  for (const api::TlsChannel& channel : api::kTlsChannels) {
    if (channel.key == "ccae" && scene.engine_data.value("ccae", json()) != true) {
      continue;
    }
    // A reader of its own, since these keys do not outlive the loop.
    api::Fields fields = config;
    const std::string enable = fmt::format("{}_tls_enable", channel.mindie_name);
    const std::string items = fmt::format("{}_tls_items", channel.mindie_name);
    read.insert(read.end(), {enable, items});
    const auto own = fields.Boolean(enable);
    if (all && own && *own != *all) {
      notes.push_back({fields.PathOf(enable),
                       fmt::format("not carried; MindIE's scripts ignore it too, since tls_enable "
                                   "is {}",
                                   *all)});
    }
    if (all.value_or(own.value_or(false))) {
      std::string secret = fmt::format("{}-tls-{}", name, channel.mindie_name);
      std::ranges::replace(secret, '_', '-');
      tls[channel.key] = ImportChannel(fields.Object(items), secret, !master.empty(), notes);
      notes.back().field = fields.PathOf(items);
    }
  }
  if (!tls.empty() && !master.empty()) {
    const std::string secret = name + "-tls-kmc";
    tls["kmc"]["secretName"] = secret;
    notes.push_back(
        {config.PathOf("kmc_ksf_master"),
         Recipe(secret, {{"ksfa", master}, {"ksfb", PathAt(config, "kmc_ksf_standby")}})});
  }
  for (const auto& item : config.Json().items()) {
    if (std::ranges::find(read, item.key()) == read.end()) {
      notes.push_back({config.PathOf(item.key()), "not carried"});
    }
  }
  tls["mode"] = tls.contains("management") ? "Mutual" : "Disabled";
  if (!tls.contains("management")) {
    notes.push_back({config.PathOf("management_tls_enable"),
                     "is off, so prompts cross between pods in the clear; remove spec.tls.mode, "
                     "and the operator issues certificates"});
  }
  return tls;
}

}  // namespace tandem::cli
