#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// A PDDeployment after parsing: valid, with every default filled in. crds/ describes the fields.
namespace tandem::api {

inline constexpr std::string_view kGroup = "serving.tandem.dev";
inline constexpr std::string_view kApiVersion = "serving.tandem.dev/v1alpha1";
inline constexpr std::string_view kKind = "PDDeployment";
inline constexpr std::string_view kPlural = "pddeployments";
inline constexpr std::string_view kScalerKind = "PDScaler";
inline constexpr std::string_view kScalerPlural = "pdscalers";

// Keeps INDEX-MEMBER, at the end of a pod's name, to five characters.
inline constexpr int kMaxPodsInRole = 1000;

// On a PDDeployment. Each new value makes the operator try its held instances again.
inline constexpr std::string_view kResumeAnnotation = "serving.tandem.dev/resume";

// The containers that Tandem puts in a pod. Users' pod templates refer to them by these names.
inline constexpr std::string_view kEngineContainer = "engine";
inline constexpr std::string_view kRouterContainer = "router";
inline constexpr std::string_view kInstallAgentContainer = "install-agent";
inline constexpr std::string_view kPrepareModelContainer = "prepare-model";

enum class Role { kPrefill, kDecode, kRouter };

inline constexpr std::array kRoles = {Role::kPrefill, Role::kDecode, Role::kRouter};
inline constexpr std::array kEngineRoles = {Role::kPrefill, Role::kDecode};

// "prefill", "decode" or "router": the role's key in spec and status, and its label value.
std::string_view RoleName(Role role);

enum class Engine { kNative, kMindie, kVllm };

enum class ModelSource { kHost, kClaim, kHub };

struct Adapter {
  std::string name;
  // Relative to the model's volume, or to the cache of a model from the hub.
  std::string path;
  double scale = 1;
  bool merge = false;

  bool operator==(const Adapter&) const = default;
};

struct Model {
  ModelSource source = ModelSource::kHub;
  // A folder on the node, a claim's name, or org/name.
  std::string location;
  // Relative to `location`, and never outside it. Empty for all of it.
  std::string path;
  std::string name;
  std::string revision;
  std::string token_secret_name;
  std::string cache_claim_name;
  std::string family;
  // Relative to `location`, like `path`. Empty for none.
  std::string expert_map_file;
  std::vector<Adapter> adapters;
};

struct NativeConfig {
  int max_batch_size = 0;
  int max_batch_tokens = 0;
  int max_queue_size = 0;
  int threads = 0;
  // 0 if each slot has its own.
  int kv_cache_tokens = 0;
  int prefix_cache_tokens = 0;
  bool deterministic = false;
  std::string weight_type;
};

struct MindieConfig {
  // The role's part of a user_config.json: the scene's settings, the user's, and those derived.
  nlohmann::json section = nlohmann::json::object();
  // `section` over the server's defaults: all of config.json but TLS.
  nlohmann::json server = nlohmann::json::object();
  // Whether each data-parallel rank is a server of its own. Otherwise each pod is.
  bool distributed = false;
};

struct VllmConfig {
  // By name, without the dashes: the user's over the scene's. Those that Tandem decides are not
  // here.
  nlohmann::json flags = nlohmann::json::object();
};

struct Parallelism {
  int dp = 1;
  int tp = 1;
  int cp = 1;
  int sp = 1;
  int pp = 1;
  int ep = 1;
  int moe_tp = 1;

  bool operator==(const Parallelism&) const = default;
};

// The shape of one instance. A rank has one device.
struct Layout {
  int pods = 1;
  int ranks_per_pod = 1;
  Parallelism parallelism;

  [[nodiscard]] int WorldSize() const { return pods * ranks_per_pod; }
};

struct Devices {
  // The extended resource that pods request. Empty for none.
  std::string resource;
  // 0 if ranks run on CPUs.
  int per_node = 0;
  // A pod annotation that gets the instance's world size. Empty for none.
  std::string world_size_annotation;
  // The environment variable that limits a process to one device. Empty for none.
  std::string visibility_variable;
};

struct TlsSecret {
  std::string name;
  bool has_crl = false;
  // The operator makes and renews it.
  bool is_issued = false;
};

struct Tls {
  // For traffic between pods.
  bool mutual = true;
  // Whether that includes the gRPC links between an engine's own servers.
  bool guards_server_links = true;
  // The channels that are on, by their key in spec.tls. `management` is there exactly if `mutual`.
  std::map<std::string, TlsSecret, std::less<>> secrets;
  // The key stores that unlock encrypted keys. Empty if keys are plain.
  std::string kmc_secret_name;
};

struct EnvVar {
  std::string name;
  std::string value;

  bool operator==(const EnvVar&) const = default;
};

// What all three roles have.
struct PodSet {
  int replicas = 1;
  // Whether the spec leaves the count to a PDScaler. If so, `replicas` is what a new one starts at.
  bool has_scaler = false;
  // The user's partial pod template.
  nlohmann::json pod_template = nlohmann::json::object();
};

struct EngineRole {
  PodSet pods;
  Layout layout;
  // These two are the user's over the scene's.
  std::variant<NativeConfig, MindieConfig, VllmConfig> config;
  std::vector<EnvVar> env;
  // The program of each rank, with its arguments. Empty for Tandem's own.
  std::vector<std::string> worker_command;
};

struct Router {
  PodSet pods;
  std::string service_type = "ClusterIP";
  int service_port = 8000;
  // Empty if clients need no key.
  std::string api_key_secret_name;
};

struct NetworkPolicy {
  bool enabled = false;
  // Those whose pods may reach the router. Empty for anyone.
  std::vector<std::string> client_namespaces;
};

// A number of a role's instances, or a share of its replicas.
struct Amount {
  int value = 0;
  bool is_percent = false;
};

struct Rollout {
  // Never both 0.
  Amount max_surge = {1};
  Amount max_unavailable;
  Amount partition;
  bool paused = false;
  int progress_deadline_seconds = 1200;
  // Stored renderings are used only while this stays the same.
  std::string refresh;
};

enum class Gang { kNone, kVolcano };

struct Placement {
  Gang gang = Gang::kNone;
  // A node label whose value all of an instance's nodes share. Empty for none.
  std::string topology_key;
};

struct Spec {
  std::string scene;
  Engine engine = Engine::kNative;
  // Empty for Tandem's own.
  std::string image;
  Model model;
  int max_seq_len = 0;
  // Empty if the model's family has no tiers.
  std::string tier;
  // The next three come from the scene.
  Devices devices;
  nlohmann::json scene_pod_template = nlohmann::json::object();
  nlohmann::json engine_data = nlohmann::json::object();
  // Empty to keep the engine's log files in the container.
  std::string host_log_path;
  Tls tls;
  NetworkPolicy network_policy;
  EngineRole prefill;
  EngineRole decode;
  Router router;
  int startup_timeout_seconds = 600;
  int hang_timeout_seconds = 60;
  int max_restarts = 5;
  int restart_window_seconds = 600;
  int max_replacements = 3;
  int resume_timeout_seconds = 60;
  int drain_timeout_seconds = 30;
  Rollout rollout;
  Placement placement;
};

struct PDDeployment {
  std::string name;
  std::string namespace_name = "default";
  // Empty and 0 for an object that comes from a file.
  std::string uid;
  std::int64_t generation = 0;
  Spec spec;
};

const PodSet& PodsOf(const Spec& spec, Role role);

// `role` is prefill or decode.
const EngineRole& EngineRoleOf(const Spec& spec, Role role);
EngineRole& EngineRoleOf(Spec& spec, Role role);

}  // namespace tandem::api
