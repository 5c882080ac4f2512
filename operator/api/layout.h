#pragma once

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

}  // namespace tandem::api
