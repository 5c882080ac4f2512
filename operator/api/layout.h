#pragma once

#include <string>

#include "operator/api/fields.h"
#include "operator/api/layout_request.h"
#include "operator/api/scene.h"
#include "operator/api/types.h"

namespace tandem::api {

struct LayoutContext {
  const Scene& scene;
  const Profile& profile;
  Role role;
  int replicas;
};

// Completes the user's request from the profile, and reports on `fields`, which are the role's,
// each rule that the result breaks.
Layout ResolveLayout(const LayoutRequest& request, const LayoutContext& context, Fields& fields,
                     FieldErrors& notes);

// What an engine is given to make a layout of.
struct LayoutTask {
  const LayoutRequest& request;
  const LayoutRequest& defaults;
  // The user's, which replace the profile's whole, or else the profile's.
  Degrees degrees;
  const LayoutContext& context;
  Fields& fields;
  FieldErrors& notes;

  // Begins a message about degrees that the user did not write. Otherwise empty.
  [[nodiscard]] std::string Origin() const;

  // The ranks that fill a pod of the scene: 1 if it says nothing of that.
  [[nodiscard]] int DefaultRanksPerPod() const;

  // Reports pods that a node or a role cannot hold.
  void CheckPods(const Layout& layout) const;
};

}  // namespace tandem::api
