#include "operator/render/mindie_tls.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "common/tls/secret_files.h"
#include "operator/api/tls.h"
#include "operator/render/secrets.h"

namespace tandem::render {
namespace {

using api::Tls;
using api::TlsChannel;
using nlohmann::json;

using tls::kCertificateFile;
using tls::kKeyFile;

constexpr const char* kCaFile = tls::kAuthoritiesFile;
constexpr const char* kPasswordFile = "tls.passwd";
constexpr const char* kCrlFile = tls::kRevocationsFile;
constexpr const char* kMasterStoreFile = "ksfa";
constexpr const char* kStandbyStoreFile = "ksfb";

constexpr std::string_view kSecurityFolder = "security/";
constexpr std::string_view kKmc = "kmc";

// Relative to MindIE's install folder.
std::string FolderOf(std::string_view name) {
  return fmt::format("{}{}/", kSecurityFolder, name);
}

// Paths are empty for files that are not there.
struct ChannelFiles {
  std::string folder;
  bool has_password = false;
  bool has_crl = false;

  [[nodiscard]] bool on() const { return !folder.empty(); }
  [[nodiscard]] std::string Path(const char* file) const { return on() ? folder + file : ""; }
  [[nodiscard]] std::string Password() const { return has_password ? Path(kPasswordFile) : ""; }
};

const TlsChannel& Channel(std::string_view key) {
  return *std::ranges::find(api::kTlsChannels, key, &TlsChannel::key);
}

ChannelFiles OwnFiles(const Tls& tls, const TlsChannel& channel) {
  const auto secret = tls.secrets.find(channel.key);
  if (secret == tls.secrets.end()) {
    return {};
  }
  const bool has_password = !tls.kmc_secret_name.empty() && !secret->second.is_issued;
  return {FolderOf(channel.mindie_name), has_password, secret->second.has_crl};
}

// A server has one switch for its three HTTP ports, so a port without a Secret borrows another's.
ChannelFiles FilesInUse(const Tls& tls, const TlsChannel& channel) {
  ChannelFiles files = OwnFiles(tls, channel);
  for (const TlsChannel& lender : api::kTlsChannels) {
    if (!files.on() && channel.in_servers && lender.in_servers) {
      files = OwnFiles(tls, lender);
    }
  }
  return files;
}

bool ServersUseTls(const Tls& tls) {
  return FilesInUse(tls, Channel("infer")).on();
}

std::string StorePath(bool in_use, const Tls& tls, const char* file) {
  return in_use && !tls.kmc_secret_name.empty() ? FolderOf(kKmc) + file : "";
}

// MindIE's names for one connection's files are almost regular.
struct KeyNames {
  std::string prefix;
  std::string ca_list;
  std::string key;
};

void WriteFiles(const ChannelFiles& files, const KeyNames& names, json& section) {
  const auto listed = [](bool present, const std::string& file) {
    return present ? json::array({file}) : json::array();
  };
  // A server looks for the authorities of all its HTTP ports under the inference port's folder.
  section[names.prefix + "CaPath"] = files.on() ? kSecurityFolder : "";
  section[names.prefix + names.ca_list] =
      listed(files.on(), files.on() ? files.Path(kCaFile).substr(kSecurityFolder.size()) : "");
  section[names.prefix + "Cert"] = files.Path(kCertificateFile);
  section[names.key] = files.Path(kKeyFile);
  section[names.key + "Pwd"] = files.Password();
  section[names.prefix + "CrlPath"] = files.has_crl ? files.folder : "";
  section[names.prefix + "CrlFiles"] = listed(files.has_crl, kCrlFile);
}

std::vector<MountedSecret> SecretsOfServers(const Tls& tls) {
  std::vector<MountedSecret> secrets;
  for (const TlsChannel& channel : api::kTlsChannels) {
    const ChannelFiles files = OwnFiles(tls, channel);
    if (!channel.in_servers || !files.on()) {
      continue;
    }
    const api::TlsSecret& source = tls.secrets.find(channel.key)->second;
    MountedSecret secret = {
        channel.mindie_name, source.name, {kCaFile, kCertificateFile, kKeyFile}};
    // A server checks its peers' addresses, so each agent signs a certificate for its own.
    if (source.is_issued) {
      secret.files.push_back(tandem::tls::kAuthorityKeyFile);
    }
    if (files.has_password) {
      secret.files.push_back(kPasswordFile);
    }
    if (files.has_crl) {
      secret.files.push_back(kCrlFile);
    }
    secrets.push_back(secret);
  }
  if (!secrets.empty() && !tls.kmc_secret_name.empty()) {
    secrets.push_back({kKmc, tls.kmc_secret_name, {kMasterStoreFile, kStandbyStoreFile}});
  }
  return secrets;
}

}  // namespace

void AddTlsSettings(const Tls& tls, json& config) {
  json& server = config["ServerConfig"];
  const bool https = ServersUseTls(tls);
  server["httpsEnabled"] = https;
  WriteFiles(FilesInUse(tls, Channel("infer")), {"tls", "CaFile", "tlsPk"}, server);
  WriteFiles(FilesInUse(tls, Channel("management")), {"managementTls", "CaFile", "managementTlsPk"},
             server);
  WriteFiles(FilesInUse(tls, Channel("metrics")), {"metricsTls", "CaFile", "metricsTlsPk"}, server);
  server["kmcKsfMaster"] = StorePath(https, tls, kMasterStoreFile);
  server["kmcKsfStandby"] = StorePath(https, tls, kStandbyStoreFile);

  const bool guards_links = tls.mutual && tls.guards_server_links;
  const ChannelFiles between_pods =
      guards_links ? OwnFiles(tls, Channel("management")) : ChannelFiles();
  server["interCommTLSEnabled"] = guards_links;
  WriteFiles(between_pods, {"interCommTls", "CaFiles", "interCommPk"}, server);
  json& backend = config["BackendConfig"];
  backend["interNodeTLSEnabled"] = guards_links;
  WriteFiles(between_pods, {"interNodeTls", "CaFiles", "interNodeTlsPk"}, backend);
  backend["interNodeKmcKsfMaster"] = StorePath(guards_links, tls, kMasterStoreFile);
  backend["interNodeKmcKsfStandby"] = StorePath(guards_links, tls, kStandbyStoreFile);
}

json UserTlsConfig(const api::Spec& spec) {
  const Tls& tls = spec.tls;
  const auto from_here = [](const std::string& path) { return path.empty() ? path : "./" + path; };
  const auto stores = [&](bool in_use) {
    return json{{"kmc_ksf_master", from_here(StorePath(in_use, tls, kMasterStoreFile))},
                {"kmc_ksf_standby", from_here(StorePath(in_use, tls, kStandbyStoreFile))}};
  };
  json config = stores(true);
  bool all_on = true;
  for (const TlsChannel& channel : api::kTlsChannels) {
    if (channel.key == "ccae" && spec.engine_data.value("ccae", json()) != true) {
      continue;
    }
    const ChannelFiles files = FilesInUse(tls, channel);
    const bool on = channel.key == "management" ? tls.mutual : files.on();
    all_on = all_on && on;
    json items = {{"ca_cert", from_here(files.Path(kCaFile))},
                  {"tls_cert", from_here(files.Path(kCertificateFile))},
                  {"tls_key", from_here(files.Path(kKeyFile))},
                  {"tls_passwd", from_here(files.Password())},
                  {"tls_crl", from_here(files.has_crl ? files.Path(kCrlFile) : "")}};
    if (channel.key == "etcdServer") {
      items.update(stores(on));
    }
    config[fmt::format("{}_tls_enable", channel.mindie_name)] = on;
    config[fmt::format("{}_tls_items", channel.mindie_name)] = items;
  }
  // The scripts heed each channel's own switch only if this one is null.
  config["tls_enable"] = all_on || tls.secrets.empty() ? json(all_on) : json();
  return config;
}

void MountTlsSecrets(const Tls& tls, json& pod_spec, json& container) {
  for (const MountedSecret& secret : SecretsOfServers(tls)) {
    MountSecret(secret, pod_spec, container);
  }
}

json TlsFolders(const Tls& tls) {
  json folders = json::array();
  for (const MountedSecret& secret : SecretsOfServers(tls)) {
    folders.push_back({{"source", secret.MountPath()}, {"target", FolderOf(secret.folder_name)}});
  }
  return folders;
}

}  // namespace tandem::render
