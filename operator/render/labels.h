#pragma once

#include <string_view>

namespace tandem::render {

// On every object. One selector thus finds all that the operator owns.
inline constexpr std::string_view kManagedByLabel = "app.kubernetes.io/managed-by";
inline constexpr std::string_view kManagedByValue = "tandem-operator";
// On every object: the PDDeployment's name.
inline constexpr std::string_view kDeploymentLabel = "serving.tandem.dev/deployment";

// On the objects of one role: api::RoleName.
inline constexpr std::string_view kRoleLabel = "serving.tandem.dev/role";

// On every pod and PodGroup. An instance begins a new life, from 0, whenever it gets new pods.
inline constexpr std::string_view kTemplateHashLabel = "serving.tandem.dev/template-hash";
inline constexpr std::string_view kIndexLabel = "serving.tandem.dev/index";
inline constexpr std::string_view kLifeLabel = "serving.tandem.dev/life";

// On prefill and decode pods. Routers outlive revisions.
inline constexpr std::string_view kRevisionLabel = "serving.tandem.dev/revision";
// Only in an instance of several pods: how many it has, and this one's place among them, from 0.
inline constexpr std::string_view kMembersLabel = "serving.tandem.dev/members";
inline constexpr std::string_view kMemberLabel = "serving.tandem.dev/member";
// "true" on the pod of an instance that routers talk to.
inline constexpr std::string_view kLeaderLabel = "serving.tandem.dev/leader";

}  // namespace tandem::render
