#include "operator/api/network_policy.h"

#include "operator/api/names.h"

namespace tandem::api {

NetworkPolicy ReadNetworkPolicy(Fields fields) {
  NetworkPolicy policy = {fields.Boolean("enabled").value_or(false),
                          fields.Texts("clientNamespaces", 63)};
  for (const std::string& name : policy.client_namespaces) {
    if (!IsDnsLabel(name)) {
      fields.Fail("clientNamespaces", Quote(name) + " is not a namespace's name");
    }
  }
  if (!policy.enabled && !policy.client_namespaces.empty()) {
    fields.Fail("enabled", "must be true for clientNamespaces to limit anyone; set it");
  }
  fields.RefuseUnknown();
  return policy;
}

}  // namespace tandem::api
