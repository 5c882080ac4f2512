#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "operator/api/scenes.h"
#include "operator/api/types.h"
#include "operator/kube/timestamp.h"
#include "operator/plan/observed.h"
#include "operator/render/render.h"

namespace tandem::plan {

// What a deployment's objects should come to be, and the renderings that its old pods came from.
struct Intent {
  struct Earlier {
    // Of its ConfigMap.
    std::string name;
    render::Rendering rendering;
  };

  // With the counts of the PDScalers.
  render::Rendering rendering;
  // The ConfigMap that stores it, and that object itself while it is still to be created.
  std::string stored_name;
  nlohmann::json to_store;
  kube::WallTime stored_at;
  // Oldest first.
  std::vector<Earlier> earlier;
  // Whether this operator would render the spec otherwise.
  bool has_newer = false;

  // The rendering that makes such pods. Null if none is left.
  [[nodiscard]] const render::Rendering* Find(api::Role role, std::string_view template_hash) const;
};

// What this operator renders with.
struct Renderer {
  render::Options options;
  api::Scenes scenes = api::BuiltInScenes();
};

// A spec keeps the rendering that was stored for it. After an edit that leaves the revision as it
// is, so do the roles that the edit does not touch. Once a leader reports stale certificates, the
// rendering is renewed, and rolled out like an edit. `deployment` is `object`, parsed.
Intent ResolveIntent(const nlohmann::json& object, const api::PDDeployment& deployment,
                     const Observed& observed, const Renderer& renderer);

}  // namespace tandem::plan
