#include "operator/api/types.h"

namespace tandem::api {

std::string_view RoleName(Role role) {
  if (role == Role::kRouter) {
    return "router";
  }
  return role == Role::kPrefill ? "prefill" : "decode";
}

const PodSet& PodsOf(const Spec& spec, Role role) {
  return role == Role::kRouter ? spec.router.pods : EngineRoleOf(spec, role).pods;
}

const EngineRole& EngineRoleOf(const Spec& spec, Role role) {
  return role == Role::kPrefill ? spec.prefill : spec.decode;
}

EngineRole& EngineRoleOf(Spec& spec, Role role) {
  return role == Role::kPrefill ? spec.prefill : spec.decode;
}

}  // namespace tandem::api
