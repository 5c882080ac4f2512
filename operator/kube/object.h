#pragma once

#include <compare>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace tandem::kube {

// A namespaced kind of object.
struct Resource {
  // "v1" or "GROUP/VERSION".
  std::string_view api_version;
  std::string_view kind;
  std::string_view plural;

  bool operator==(const Resource&) const = default;
};

inline constexpr Resource kConfigMaps = {"v1", "ConfigMap", "configmaps"};
inline constexpr Resource kDisruptionBudgets = {"policy/v1", "PodDisruptionBudget",
                                                "poddisruptionbudgets"};
inline constexpr Resource kEvents = {"v1", "Event", "events"};
inline constexpr Resource kLeases = {"coordination.k8s.io/v1", "Lease", "leases"};
inline constexpr Resource kNetworkPolicies = {"networking.k8s.io/v1", "NetworkPolicy",
                                              "networkpolicies"};
inline constexpr Resource kPodGroups = {"scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups"};
inline constexpr Resource kPods = {"v1", "Pod", "pods"};
inline constexpr Resource kSecrets = {"v1", "Secret", "secrets"};
inline constexpr Resource kServices = {"v1", "Service", "services"};

struct ObjectKey {
  std::string namespace_name;
  std::string name;

  // "NAMESPACE/NAME".
  [[nodiscard]] std::string ToString() const { return namespace_name + "/" + name; }
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0.
  std::strong_ordering operator<=>(const ObjectKey&) const = default;
};

// The object that controls another. It is always in the same namespace.
struct Controller {
  std::string name;
  std::string uid;
};

struct ObjectMeta {
  ObjectKey key;
  std::string uid;
  std::string resource_version;
  // Empty fields if there is none.
  Controller controller;
  bool deleting = false;
};

ObjectMeta MetaOf(const nlohmann::json& object);

// Orders two resource versions of one resource. They are decimal numbers of any length.
bool IsNewer(std::string_view version, std::string_view than);

}  // namespace tandem::kube
