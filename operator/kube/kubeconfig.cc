#include "operator/kube/kubeconfig.h"

#include <map>
#include <utility>

#include "common/files.h"
#include "common/text.h"
#include "common/yaml/yaml.h"
#include "operator/kube/fields.h"
#include "operator/kube/kubeconfig_section.h"

namespace tandem::kube {
namespace {

using Section = KubeconfigSection;
using Entries = std::map<std::string, Section>;

constexpr std::string_view kExecV1 = "client.authentication.k8s.io/v1";
constexpr std::string_view kExecV1Beta1 = "client.authentication.k8s.io/v1beta1";
constexpr std::string_view kNamespaceCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-";
constexpr size_t kMaxNameListBytes = 500;

struct Merged {
  // Such as "a, b", for errors.
  std::string paths;
  std::string current_context;
  Entries contexts;
  Entries clusters;
  Entries users;
};

// `kind` is "context", "cluster" or "user".
Status AddEntries(const Section& file, const std::string& kind, Entries& merged) {
  TANDEM_ASSIGN_OR_RETURN(const auto items, file.Children(kind + "s"));
  Entries entries;
  for (const Section& item : items) {
    TANDEM_ASSIGN_OR_RETURN(const std::string name, item.Text("name"));
    TANDEM_ASSIGN_OR_RETURN(Section body, item.Child(kind, '"' + name + '"'));
    if (!entries.emplace(name, std::move(body)).second) {
      return item.Mistake('"' + name + "\" is defined twice");
    }
  }
  merged.merge(entries);
  return {};
}

Status AddFile(const std::string& path, Merged& merged) {
  TANDEM_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, yaml::kMaxInputBytes));
  const auto documents = yaml::ParseYamlDocuments(bytes);
  if (!documents.ok()) {
    return documents.error().Within(path);
  }
  if (documents->empty()) {
    return {};
  }
  std::error_code no_working_folder;
  const auto folder = std::filesystem::absolute(path, no_working_folder).parent_path();
  const Section file(documents->front(), path, folder);
  if (documents->size() > 1) {
    return file.Mistake("holds several YAML documents; list separate files in KUBECONFIG instead");
  }
  if (!file.fields().is_object() || (file.Has("kind") && At(file.fields(), {"kind"}) != "Config")) {
    return file.Mistake("is not a kubeconfig, whose kind is exactly \"Config\"");
  }
  if (merged.current_context.empty()) {
    TANDEM_ASSIGN_OR_RETURN(merged.current_context, file.Text("current-context"));
  }
  TANDEM_RETURN_IF_ERROR(AddEntries(file, "context", merged.contexts));
  TANDEM_RETURN_IF_ERROR(AddEntries(file, "cluster", merged.clusters));
  return AddEntries(file, "user", merged.users);
}

Result<Section> Find(const Merged& merged, const Entries& entries, const std::string& kind,
                     const std::string& name) {
  if (const auto found = entries.find(name); found != entries.end()) {
    return found->second;
  }
  std::string known;
  for (const auto& entry : entries) {
    known += (known.empty() ? "" : ", ") + entry.first;
  }
  return Error{Code::kNotFound,
               merged.paths + ": no " + kind + " \"" + name + "\"; it has " +
                   (known.empty() ? "none" : Abbreviate(known, kMaxNameListBytes))};
}

Status ReadCluster(const Section& cluster, Config& config) {
  TANDEM_RETURN_IF_ERROR(cluster.Refuse({"proxy-url"}));
  Endpoint& endpoint = config.endpoint;
  TANDEM_ASSIGN_OR_RETURN(endpoint.url, cluster.RequiredText("server"));
  if (endpoint.url.find("://") == std::string::npos) {
    endpoint.url.insert(0, "https://");
  }
  TANDEM_ASSIGN_OR_RETURN(endpoint.tls_server_name, cluster.Text("tls-server-name"));
  TANDEM_ASSIGN_OR_RETURN(endpoint.skip_verification, cluster.Flag("insecure-skip-tls-verify"));
  TANDEM_ASSIGN_OR_RETURN(config.authority, cluster.FileOrData("certificate-authority"));
  if (endpoint.skip_verification && !config.authority.empty()) {
    return cluster.Mistake("has both a certificate authority and insecure-skip-tls-verify");
  }
  return {};
}

Result<ExecPlugin> ReadExec(const Section& exec, const Section& cluster) {
  ExecPlugin plugin;
  TANDEM_ASSIGN_OR_RETURN(plugin.api_version, exec.RequiredText("apiVersion"));
  if (plugin.api_version != kExecV1 && plugin.api_version != kExecV1Beta1) {
    return exec.Mistake("apiVersion " + plugin.api_version + " is not supported; use " +
                        std::string(kExecV1));
  }
  TANDEM_ASSIGN_OR_RETURN(const std::string mode, exec.Text("interactiveMode"));
  if (mode == "Always") {
    return exec.Mistake("interactiveMode: Always is not supported, as the plugin gets no terminal");
  }
  TANDEM_ASSIGN_OR_RETURN(const std::string program, exec.RequiredText("command"));
  TANDEM_ASSIGN_OR_RETURN(plugin.command, exec.Texts("args"));
  const bool is_path = program.find('/') != std::string::npos;
  plugin.command.insert(plugin.command.begin(), is_path ? exec.Resolve(program) : program);

  TANDEM_ASSIGN_OR_RETURN(const auto variables, exec.Children("env"));
  for (const Section& variable : variables) {
    TANDEM_ASSIGN_OR_RETURN(const std::string name, variable.RequiredText("name"));
    TANDEM_ASSIGN_OR_RETURN(plugin.environment[name], variable.Text("value"));
  }
  TANDEM_ASSIGN_OR_RETURN(plugin.install_hint, exec.Text("installHint"));
  TANDEM_ASSIGN_OR_RETURN(plugin.provide_cluster_info, exec.Flag("provideClusterInfo"));
  for (const nlohmann::json& extension : At(cluster.fields(), {"extensions"})) {
    if (TextAt(extension, {"name"}) == "client.authentication.k8s.io/exec") {
      plugin.cluster_config = ToText(At(extension, {"extension"}));
    }
  }
  return plugin;
}

Status ReadUser(const Section& user, const Section& cluster, Config& config) {
  TANDEM_RETURN_IF_ERROR(user.Refuse(
      {"auth-provider", "as", "as-uid", "as-groups", "as-user-extra", "username", "password"}));
  TANDEM_ASSIGN_OR_RETURN(const std::string token_file, user.Text("tokenFile"));
  config.token.file = user.Resolve(token_file);
  if (token_file.empty()) {
    TANDEM_ASSIGN_OR_RETURN(config.token.data, user.Text("token"));
  }
  TANDEM_ASSIGN_OR_RETURN(config.certificate, user.FileOrData("client-certificate"));
  TANDEM_ASSIGN_OR_RETURN(config.key, user.FileOrData("client-key"));
  if (config.certificate.empty() != config.key.empty()) {
    return user.Mistake("needs both client-certificate and client-key, or neither");
  }
  // As in kubectl, credentials given outright leave the plugin unused.
  if (user.Has("exec") && config.token.empty() && config.certificate.empty()) {
    TANDEM_ASSIGN_OR_RETURN(const Section exec, user.Child("exec", "exec"));
    TANDEM_ASSIGN_OR_RETURN(config.exec, ReadExec(exec, cluster));
  }
  return {};
}

}  // namespace

Result<Config> LoadKubeconfig(const std::vector<std::string>& paths, const std::string& context) {
  Merged merged;
  for (const std::string& path : paths) {
    TANDEM_RETURN_IF_ERROR(AddFile(path, merged));
    merged.paths += (merged.paths.empty() ? "" : ", ") + path;
  }
  if (merged.contexts.empty()) {
    return Error{Code::kInvalidArgument, merged.paths + ": is empty, or defines no contexts"};
  }
  const std::string& context_name = context.empty() ? merged.current_context : context;
  if (context_name.empty()) {
    return Error{Code::kInvalidArgument, merged.paths + ": no current-context; pass --context"};
  }
  TANDEM_ASSIGN_OR_RETURN(const Section chosen,
                          Find(merged, merged.contexts, "context", context_name));

  Config config;
  TANDEM_ASSIGN_OR_RETURN(const std::string namespace_name, chosen.Text("namespace"));
  if (namespace_name.find_first_not_of(kNamespaceCharacters) != std::string::npos) {
    return chosen.Mistake("namespace may have only lower-case letters, digits and '-'");
  }
  if (!namespace_name.empty()) {
    config.namespace_name = namespace_name;
  }
  TANDEM_ASSIGN_OR_RETURN(const std::string cluster_name, chosen.RequiredText("cluster"));
  TANDEM_ASSIGN_OR_RETURN(const Section cluster,
                          Find(merged, merged.clusters, "cluster", cluster_name));
  TANDEM_RETURN_IF_ERROR(ReadCluster(cluster, config));

  TANDEM_ASSIGN_OR_RETURN(const std::string user_name, chosen.Text("user"));
  // As in kubectl, credentials never travel over plain HTTP.
  if (!user_name.empty() && !config.endpoint.url.starts_with("http://")) {
    TANDEM_ASSIGN_OR_RETURN(const Section user, Find(merged, merged.users, "user", user_name));
    TANDEM_RETURN_IF_ERROR(ReadUser(user, cluster, config));
  }
  return config;
}

}  // namespace tandem::kube
