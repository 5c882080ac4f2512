#include "operator/cli/local/local_secrets.h"

#include <fmt/core.h>

#include <filesystem>

#include "common/files.h"
#include "common/tls/issuer.h"
#include "operator/render/secrets.h"

namespace tandem::cli {
namespace {

namespace fs = std::filesystem;

// Nothing renews them, and they go with the run.
constexpr std::chrono::days kLifetime{3650};

Result<std::string> IssueInto(const std::string& folder) {
  const tls::Date now = tls::Today();
  TANDEM_ASSIGN_OR_RETURN(
      tls::SecretFiles files,
      tls::Issue({.name = "local.pods.tandem", .now = now, .expiry = now + kLifetime}));
  files.erase(tls::kAuthorityKeyFile);
  // If this fails, so does the first write.
  std::error_code ignored;
  fs::create_directory(folder, ignored);
  for (const auto& [name, content] : files) {
    TANDEM_RETURN_IF_ERROR(WriteFileAtomically(fs::path(folder) / name, content));
  }
  return folder;
}

// Serving without what the manifest asks for would leave the endpoint open, so this is no note.
Result<std::string> FindSecret(std::string_view field, const std::string& name,
                               const std::string& folder) {
  if (folder.empty()) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("spec.{}: there are no Secrets without a cluster; put its files in "
                             "FOLDER/{}, and pass --secrets FOLDER",
                             field, name)};
  }
  const fs::path path = fs::path(folder) / name;
  std::error_code missing;
  if (!fs::is_directory(path, missing)) {
    return Error{Code::kNotFound, fmt::format("spec.{}: there is no folder {}; put the Secret's "
                                              "files there",
                                              field, path.string())};
  }
  return path.string();
}

}  // namespace

Result<LocalSecrets> LocalSecrets::Find(const api::Spec& spec, const std::string& folder,
                                        const ScratchFolder& scratch) {
  LocalSecrets secrets;
  if (spec.tls.mutual) {
    const api::TlsSecret& source = spec.tls.secrets.at("management");
    TANDEM_ASSIGN_OR_RETURN(const std::string path,
                            source.is_issued ? IssueInto(scratch.PathOf("tls"))
                                             : FindSecret("tls.management", source.name, folder));
    secrets.pod_flag = std::string(render::kTlsFolderFlag) + path;
  }
  if (const auto infer = spec.tls.secrets.find("infer"); infer != spec.tls.secrets.end()) {
    TANDEM_ASSIGN_OR_RETURN(const std::string path,
                            FindSecret("tls.infer", infer->second.name, folder));
    secrets.router_flags.push_back(std::string(render::kHttpsFolderFlag) + path);
  }
  if (const std::string& keys = spec.router.api_key_secret_name; !keys.empty()) {
    TANDEM_ASSIGN_OR_RETURN(const std::string path,
                            FindSecret("router.apiKeySecretName", keys, folder));
    secrets.router_flags.push_back(std::string(render::kApiKeysFolderFlag) + path);
  }
  return secrets;
}

}  // namespace tandem::cli
